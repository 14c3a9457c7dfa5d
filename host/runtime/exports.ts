// A function as the runtime holds it. The host reads exports too, so the code is in a shared folder.

export * from "../config/exports.ts";
