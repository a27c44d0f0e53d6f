/** Buttons and inputs. */

import { div, h, span } from "../core/dom.js";
import { adjust, param } from "../core/route.js";
import { hold } from "../core/screen.js";
import { icon } from "./icons.js";
import { attempt } from "./toasts.js";

/** @import {Child, Props, Tag} from "../core/dom.js" */
/** @import {Icon} from "./icons.js" */

const TYPING_MS = 180;

/**
 * If `onclick` fails, the user is told. `look` is "primary", "danger" or "quiet".
 * @type {(label: Child, onclick: () => unknown, options?: {icon?: Icon, look?: string} & Props) => Tag}
 */
export function button(label, onclick, { icon: name, look = "", ...props } = {}) {
  const own = { type: "button", class: `button ${look}`, onclick: () => attempt(onclick) };
  return h("button", { ...own, ...props }, name && icon(name), label);
}

/** @type {(name: Icon, label: string, onclick: () => unknown, props?: Props) => Tag} */
export function iconButton(name, label, onclick, props) {
  const named = { title: label, "aria-label": label, ...props };
  return button(null, onclick, { icon: name, look: "quiet square", ...named });
}

/** @type {(address: string, ...children: Child[]) => Tag} */
export const link = (address, ...children) => h("a", { href: address, class: "link" }, children);

/**
 * A box whose text is a parameter of the address. The `main` one takes the "/" key.
 * @type {(name: string, label: string, options?: {icon?: Icon, hint?: string, main?: boolean, code?: boolean}) => Tag}
 */
export function queryBox(name, label, { icon: shown, hint = label, main, code } = {}) {
  const pending = hold(
    `typing ${name}`,
    () => ({ timer: 0 }),
    ({ timer }) => clearTimeout(timer),
  );
  /** @type {(event: any, delay: number) => void} */
  function apply({ target }, delay) {
    clearTimeout(pending.timer);
    pending.timer = setTimeout(() => target.isConnected && adjust({ [name]: target.value }), delay);
  }
  const input = h("input", {
    value: param(name),
    placeholder: hint,
    "aria-label": label,
    "data-main": main,
    spellcheck: "false",
    autocomplete: "off",
    oninput: (/** @type {Event} */ event) => apply(event, TYPING_MS),
    onchange: (/** @type {Event} */ event) => apply(event, 0),
  });
  const className = `box${main ? " grow" : ""}${code ? " code" : ""}`;
  return h("label", { class: className }, shown && icon(shown), input, main && h("kbd", null, "/"));
}

/** @type {(label: string, options: [string, string][], value: string, choose: (value: string) => unknown) => Tag} */
export function select(label, options, value, choose) {
  const onchange = async (/** @type {any} */ { target }) => {
    if (!(await attempt(() => choose(target.value)))) target.value = value;
  };
  const items = options.map(([value, text]) => h("option", { key: value, value }, text));
  return h("select", { "aria-label": label, value, onchange }, items);
}

/** Chooses a parameter. The first option is its default. @type {(name: string, label: string, options: [string, string][]) => Tag} */
export function segmented(name, label, options) {
  const chosen = param(name, options[0][0]);
  const choices = options.map(([value, text]) =>
    button(text, () => adjust({ [name]: value }), { "aria-pressed": value === chosen }),
  );
  return h("div", { class: "segmented", role: "group", "aria-label": label }, choices);
}

/** @type {(label: string, checked: boolean, change: (checked: boolean) => void) => Tag} */
export function toggle(label, checked, change) {
  const onchange = (/** @type {any} */ event) => change(event.target.checked);
  return h(
    "label",
    { class: "toggle" },
    h("input", { type: "checkbox", checked, onchange }),
    label,
  );
}

/** @type {(name: string, label: string, value: number, range: [number, number, number]) => Tag} */
export function slider(name, label, value, [min, max, step]) {
  const oninput = (/** @type {any} */ event) => adjust({ [name]: event.target.value });
  const input = h("input", { type: "range", min, max, step, value, oninput, "aria-label": label });
  return div("slider", span("muted", label), input, span("figure", value));
}

/** @type {(label: string, control: Child, hint?: Child) => Tag} */
export function field(label, control, hint) {
  const labelled = h("label", null, span("label", label), control);
  return div("field", labelled, hint && span("hint", hint));
}

/** Save bytes as a file. They are never given a type that a browser would show or run. */
export function download(/** @type {BlobPart} */ bytes, /** @type {string} */ name) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
