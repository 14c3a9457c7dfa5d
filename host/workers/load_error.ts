export class LoadError extends Error {
  override name = "LoadError";

  /**
   * `trace` is the stack in the function's own code, if there is one. `fatal` says that the worker
   * ended while it loaded the function, and so could load no other.
   */
  constructor(message: string, readonly trace?: string, readonly fatal: boolean = false) {
    super(message);
  }
}
