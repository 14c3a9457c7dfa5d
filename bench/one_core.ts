// Preloaded into one contender, so that its host starts no second worker.

Object.defineProperty(navigator, "hardwareConcurrency", { value: 1 });
