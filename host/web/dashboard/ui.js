// @ts-check
/// <reference lib="dom" />
// Preact and htm. A value in a template becomes a text node, so it can never be markup.

import htm from "htm";
import { h } from "preact";

export { render } from "preact";
export { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

/** @typedef {import("preact").ComponentChildren} View */

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => import("preact").VNode} */
// @ts-ignore: htm's types describe its CommonJS build.
export const html = htm.bind(h);
