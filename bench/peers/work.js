// What each contender does with a message. Warren's functions import this same file.

import { pbkdf2Sync } from "node:crypto";

export const WORK = {
  echo: (input) => input,
  // Native work, since the speed of a JavaScript loop differs between processes by the JIT's luck.
  compute: (input) => {
    pbkdf2Sync("password", "salt", input.rounds, 32, "sha256");
    return input;
  },
};
