/** JSON in colour. */

import { stringify } from "../../src/index.js";
import { h, span } from "../core/dom.js";
import { whole } from "../core/format.js";

/** @import {Child, Props, Tag} from "../core/dom.js" */

const TOKEN = /("[^"\\\n]*(?:\\.[^"\\\n]*)*"?(?:\s*:)?|-?\d[\d.eE+-]*|true|false|null)/;
const COLOURED = 30_000; // characters; a longer text is plain, which keeps typing in it quick

/** @type {WeakMap<object, string>} A result keeps its objects until they change. */
const texts = new WeakMap();

/** @param {string} text */
const cut = (text) =>
  text.length > COLOURED
    ? `${text.slice(0, COLOURED)}… (${whole(text.length - COLOURED)} more characters)`
    : text;

/** It need not be valid, or whole. @type {(text: string) => Child} */
export function coloured(text) {
  if (text.length > COLOURED) return text;
  return text.split(TOKEN).map((piece, at) => (at % 2 ? span(kindOf(piece), piece) : piece || []));
}

/** A field of a table's row: a string as its text, and anything else as JSON. @param {string} [json] */
export function cell(json) {
  if (json === undefined) return null;
  if (!json.startsWith('"')) return h("code", null, coloured(json));
  try {
    return JSON.parse(json.endsWith("…") ? `${json}"` : json) || h("code", null, '""');
  } catch {
    return json.slice(1); // it was cut within an escape
  }
}

/** Any stored value. @type {(value: unknown) => Tag} */
export function valueView(value) {
  if (typeof value === "string") return h("p", { class: "prose" }, cut(value));
  if (typeof value !== "object" || !value) return h("code", null, coloured(stringify(value)));
  if (!texts.has(value)) texts.set(value, cut(indented(value, "")));
  return h("pre", { class: "json" }, coloured(texts.get(value) ?? ""));
}

/** A textarea over a coloured copy of its text. @type {(text: string, props: Props) => Tag} */
export function jsonInput(text, props) {
  const copy = text.length <= COLOURED && h("pre", { "aria-hidden": true }, coloured(text), "\n");
  const input = h("textarea", { value: text, spellcheck: "false", ...props });
  return h("div", { class: copy ? "editor coloured" : "editor" }, copy, input);
}

/** What fits on a line stays on one. @type {(value: any, margin: string) => string} */
function indented(value, margin) {
  if (typeof value !== "object" || value === null) return stringify(value);
  const isList = Array.isArray(value);
  const [opening, closing] = isList ? "[]" : "{}";
  const items = Object.entries(value).map(
    ([name, item]) => (isList ? "" : `${stringify(name)}: `) + indented(item, `${margin}  `),
  );
  const line = items.join(", ");
  if (line.length < 60 && !line.includes("\n")) return opening + line + closing;
  return `${opening}\n${items.map((item) => `${margin}  ${item}`).join(",\n")}\n${margin}${closing}`;
}

/** @param {string} token */
function kindOf(token) {
  if (token.startsWith('"')) return token.endsWith(":") ? "j-name" : "j-text";
  return /^[tfn]/.test(token) ? "j-word" : "j-number";
}
