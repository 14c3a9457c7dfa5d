// @ts-check
/// <reference lib="dom" />
// Templates become elements and text nodes, so nothing that is put into one can be markup.

import htm from "htm";
import { h } from "preact";

export { render } from "preact";
export { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

/** @typedef {import("preact").ComponentChildren} View */

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => import("preact").VNode} */
// @ts-ignore: htm's types describe its CommonJS build.
export const html = htm.bind(h);
