import type { FunctionModule } from "./invoke.ts";

/** The function and `config` in what an import gives, whether the file is an ES module or CommonJS. */
export function functionOf(namespace: object): FunctionModule {
  const exported = Object(Reflect.get(namespace, "module.exports") ?? namespace);
  const given = typeof exported === "function" ? exported : exported.default;
  // An ES module that passes on the default export of compiled CommonJS gets all of its exports.
  const handler = given?.__esModule && given.default ? given.default : given;
  if (typeof handler !== "function") {
    const found = handler === undefined ? "there is none" : `got ${typeof handler}`;
    throw new TypeError(
      `The default export must be a function, as in "export default (input) => ..."; ${found}`,
    );
  }
  const misspelt = Object.keys(exported).find((name) =>
    name !== "config" && /^config$/i.test(name)
  );
  if (misspelt && !("config" in exported)) {
    throw new TypeError(`The export "${misspelt}" must be named "config"`);
  }
  return { default: handler, config: exported.config };
}
