// What a module exports, worked out from its syntax. That is possible if the module is inert: its
// top level only declares functions and plain data, so loading it does the same at any time and in
// any environment. None of its code runs here. Whatever is not listed below makes this throw.

import { type AnyNode, type ImportDeclaration, parse, type Program } from "acorn";
import { isRecord } from "../message/table.ts";

export type Namespace = Record<string, unknown>;

/** The exports of the module that a specifier leads to. `type` is its import attribute, if any. */
export type Importer = (specifier: string, type?: string) => Namespace;

/** The value of a name that is declared further down. */
const NOT_YET = Symbol("not yet");

/** Spreads can make a short text do much work, which the host must not be the one to do. */
const MAX_COPIED_KEYS = 10_000;

/**
 * Stripping a type leaves spaces in its place. Before an operator that changes the meaning:
 * `1 + 2 as number * 3` is 9, and 7 once it is stripped.
 */
const BLANKED_TYPE = /\s{4}/;

const GLOBALS = new Map<string, unknown>([["undefined", undefined], ["Infinity", Infinity]]);
const COLLECTIONS = new Map<string, new () => object>(Object.entries({ Map, Set, WeakMap }));
const ARITHMETIC = new Map<string, (left: number, right: number) => number>([
  ["+", (left, right) => left + right],
  ["-", (left, right) => left - right],
  ["*", (left, right) => left * right],
  ["/", (left, right) => left / right],
  ["**", (left, right) => left ** right],
]);

export function exportsOfInert(javascript: string, importer: Importer): Namespace {
  const program = parse(javascript, { ecmaVersion: 2025, sourceType: "module" });
  return new Evaluation(javascript, importer).run(program);
}

class Evaluation {
  readonly #text: string;
  readonly #importer: Importer;
  readonly #scope = new Map<string, unknown>();
  readonly #exports: Namespace = Object.create(null);
  #copiedKeys = 0;

  constructor(text: string, importer: Importer) {
    this.#text = text;
    this.#importer = importer;
  }

  run({ body }: Program): Namespace {
    for (const statement of body) this.#hoist(statement);
    for (const statement of body) this.#execute(statement);
    for (const statement of body) this.#export(statement);
    // `import()` would call it.
    if ("then" in this.#exports) throw new TypeError("The module exports `then`");
    return this.#exports;
  }

  #hoist(statement: AnyNode): void {
    const node = declarationIn(statement);
    if (node.type === "ImportDeclaration") this.#import(node);
    if (node.type === "FunctionDeclaration" && node.id) this.#scope.set(node.id.name, () => {});
    if (node.type !== "VariableDeclaration") return;
    if (node.kind !== "const" && node.kind !== "let") notInert(node);
    for (const { id } of node.declarations) this.#scope.set(nameOf(id), NOT_YET);
  }

  #import({ source, attributes, specifiers }: ImportDeclaration): void {
    const [attribute, another] = attributes;
    if (another || (attribute && nameOf(attribute.key) !== "type")) notInert(attribute);
    const namespace = this.#importer(nameOf(source), attribute && nameOf(attribute.value));
    for (const one of specifiers) {
      if (one.type === "ImportNamespaceSpecifier") notInert(one);
      const name = one.type === "ImportSpecifier" ? nameOf(one.imported) : "default";
      this.#scope.set(
        one.local.name,
        Object.hasOwn(namespace, name) ? namespace[name] : notInert(one),
      );
    }
  }

  #execute(statement: AnyNode): void {
    const node = declarationIn(statement);
    if (statement.type === "ExportDefaultDeclaration") {
      this.#exports.default = this.#valueOf(node);
    } else if (node.type === "VariableDeclaration") {
      for (const { id, init } of node.declarations) {
        this.#scope.set(nameOf(id), init ? this.#valueOf(init) : undefined);
      }
    } else if (node.type === "ExportNamedDeclaration") {
      if (node.source) notInert(node);
    } else if (
      !["ImportDeclaration", "FunctionDeclaration", "EmptyStatement"].includes(node.type)
    ) {
      notInert(node);
    }
  }

  #export(statement: AnyNode): void {
    if (statement.type !== "ExportNamedDeclaration") return;
    const { declaration, specifiers } = statement;
    const declared = declaration?.type === "VariableDeclaration"
      ? declaration.declarations
      : declaration
      ? [declaration]
      : [];
    for (const { id } of declared) this.#exports[nameOf(id)] = this.#valueOf(id);
    for (const { local, exported } of specifiers) {
      this.#exports[nameOf(exported)] = this.#valueOf(local);
    }
  }

  #valueOf(node: AnyNode): unknown {
    switch (node.type) {
      case "Literal":
        return node.value;
      case "TemplateLiteral":
        return node.expressions.length === 0 ? node.quasis[0].value.cooked : notInert(node);
      case "ArrowFunctionExpression":
      case "FunctionExpression":
      case "FunctionDeclaration":
        return () => {};
      case "Identifier": {
        const known = this.#scope.has(node.name) ? this.#scope : GLOBALS;
        const value = known.has(node.name) ? known.get(node.name) : NOT_YET;
        return value === NOT_YET ? notInert(node) : value;
      }
      case "MemberExpression": {
        const [object, key] = [this.#recordOf(node.object), nameOf(node.property)];
        return !node.computed && Object.hasOwn(object, key) ? object[key] : notInert(node);
      }
      case "UnaryExpression":
        return node.operator === "-" ? -this.#numberOf(node.argument) : notInert(node);
      case "BinaryExpression": {
        if (BLANKED_TYPE.test(this.#text.slice(node.left.end, node.right.start))) notInert(node);
        const operation = ARITHMETIC.get(node.operator) ?? notInert(node);
        return operation(this.#numberOf(node.left), this.#numberOf(node.right));
      }
      case "NewExpression": {
        const name = node.callee.type === "Identifier" ? node.callee.name : notInert(node);
        if (this.#scope.has(name) || node.arguments.length > 0) notInert(node);
        return new (COLLECTIONS.get(name) ?? notInert(node))();
      }
      case "ArrayExpression":
        return node.elements.map((element) => this.#valueOf(element ?? notInert(node)));
      case "ObjectExpression":
        return Object.fromEntries(node.properties.flatMap((one) => this.#entriesOf(one)));
      default:
        return notInert(node);
    }
  }

  #entriesOf(node: AnyNode): [string, unknown][] {
    if (node.type === "SpreadElement") {
      const entries = Object.entries(this.#recordOf(node.argument));
      return (this.#copiedKeys += entries.length) <= MAX_COPIED_KEYS ? entries : notInert(node);
    }
    if (node.type !== "Property" || node.kind !== "init" || node.computed) notInert(node);
    const key = nameOf(node.key);
    return key === "__proto__" ? notInert(node) : [[key, this.#valueOf(node.value)]];
  }

  #numberOf(node: AnyNode): number {
    const value = this.#valueOf(node);
    return typeof value === "number" ? value : notInert(node);
  }

  #recordOf(node: AnyNode): Record<string, unknown> {
    const value = this.#valueOf(node);
    return isRecord(value) ? value : notInert(node);
  }
}

/** What follows `export` or `export default`, or else the statement itself. */
function declarationIn(statement: AnyNode): AnyNode {
  return "declaration" in statement && statement.declaration || statement;
}

function nameOf(node: AnyNode): string {
  if (node.type === "Identifier") return node.name;
  return node.type === "Literal" ? String(node.value) : notInert(node);
}

function notInert({ type, start }: AnyNode): never {
  throw new TypeError(`Only running the module can tell what the ${type} at ${start} does`);
}
