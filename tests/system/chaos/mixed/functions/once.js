import { settings } from "./_shared.js";

export const config = { ...settings(32), idempotency: true };

// No two runs give the same token, so two replies that differ show a second run.
export default ({ key }) => ({ key, token: crypto.randomUUID() });
