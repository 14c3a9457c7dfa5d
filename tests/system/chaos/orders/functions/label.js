import { settings } from "./_shared.js";

export const config = settings(32);

export default ({ n, item }) => `label ${n}.${item}`;
