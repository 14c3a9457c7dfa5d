// The `ctx` that a function gets. Its members must be own properties, so that `{ ...ctx }` copies
// them, and must be built on first use, since most calls use few. An object with getters of its own
// would do both, but takes many times longer than a proxy to make, and one is made for every call.

/**
 * Shows some members of `source` as the properties of a plain object, to which more can be added.
 * `members` says of each whether it is enumerable.
 */
export function viewOf<Source extends object>(
  source: Source,
  members: ReadonlyMap<keyof Source, boolean>,
  added: object = {},
): Source {
  return new Proxy(added, new View(source, members)) as Source;
}

class View implements ProxyHandler<object> {
  readonly #source: object;
  readonly #members: ReadonlyMap<PropertyKey, boolean>;

  constructor(source: object, members: ReadonlyMap<PropertyKey, boolean>) {
    this.#source = source;
    this.#members = members;
  }

  get(added: object, key: PropertyKey): unknown {
    return Reflect.get(this.#delegates(added, key) ? this.#source : added, key);
  }

  has(added: object, key: PropertyKey): boolean {
    return this.#members.has(key) || key in added;
  }

  ownKeys(added: object): (string | symbol)[] {
    return Reflect.ownKeys(this.#withGetters(added));
  }

  getOwnPropertyDescriptor(added: object, key: PropertyKey): PropertyDescriptor | undefined {
    return Reflect.getOwnPropertyDescriptor(
      this.#delegates(added, key) ? this.#withGetters(added) : added,
      key,
    );
  }

  preventExtensions(added: object): boolean {
    return Reflect.preventExtensions(this.#withGetters(added));
  }

  #delegates(added: object, key: PropertyKey): boolean {
    return this.#members.has(key) && !Object.hasOwn(added, key);
  }

  /** Only a function that enumerates or freezes its `ctx` pays for real properties. */
  #withGetters(added: object): object {
    for (const [key, enumerable] of this.#members) {
      if (Object.hasOwn(added, key)) continue;
      const get = (): unknown => Reflect.get(this.#source, key);
      Object.defineProperty(added, key, { get, enumerable, configurable: true });
    }
    return added;
  }
}
