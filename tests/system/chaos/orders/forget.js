// Preloaded into a host, this makes it misread journals: the faults that the audit must catch. A
// later pass runs the step "reserve" again, and does not undo the step "charge".

import { Runs } from "../../../../host/workflow/runs.ts";

const { entries } = Runs.prototype;

const MISREAD = {
  "step 1 reserve": { operation: "step 1 forgotten", undo: false },
  "step 1 charge": { undo: false },
};

Runs.prototype.entries = async function (...args) {
  return (await entries.apply(this, args))
    .map((entry) => ({ ...entry, ...MISREAD[entry.operation] }));
};
