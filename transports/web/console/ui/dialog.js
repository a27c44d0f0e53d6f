/** Modal dialogs. The browser's own element traps the focus, and gives it back. */

import { div, h } from "../core/dom.js";
import { redrawNow } from "../core/screen.js";
import { button, field } from "./controls.js";
import { notice } from "./layout.js";

/** @import {Child, Tag} from "../core/dom.js" */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} [initial]
 * @property {string} [hint]
 * @property {boolean} [optional]
 * @property {boolean} [long]
 * @property {[string, string][]} [options] Each value with its text.
 *
 * @typedef {object} Question
 * @property {string} title
 * @property {Child | (() => Child)} [about]
 * @property {Field[]} [fields]
 * @property {string} verb
 * @property {boolean} [danger]
 * @property {(answers: Record<string, string>) => Promise<unknown>} run If it fails, the dialog
 *   stays, with the error and all that was typed.
 */

/** @type {{title: string, look: string, draw: () => Child, key: number, element?: HTMLDialogElement} | null} */
let current = null;
let opened = 0;

/** @type {(title: string, draw: () => Child, look?: string) => void} */
export function show(title, draw, look = "") {
  dismiss();
  current = { title, look, draw, key: ++opened };
  redrawNow();
}

export function dismiss() {
  current?.element?.close();
  current = null;
  redrawNow();
}

export function dialog() {
  const own = current;
  if (!own) return null;
  const props = {
    key: own.key,
    class: own.look,
    "aria-label": own.title,
    mount: (/** @type {HTMLDialogElement} */ element) => (own.element = element).showModal(),
    onclose: () => own === current && dismiss(),
    closedby: own.look ? "any" : null, // a stray click must not lose a form
  };
  return h("dialog", props, h("h2", null, own.title), own.draw());
}

/** @param {Question} question */
export function ask({ title, about, fields = [], verb, danger, run }) {
  let [busy, problem] = [false, ""];

  /** @param {any} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    const own = current;
    busy = true;
    try {
      await run(/** @type {any} */ (Object.fromEntries(new FormData(event.target))));
      if (own === current) dismiss();
    } catch (error) {
      [busy, problem] = [false, /** @type {Error} */ (error).message];
      redrawNow();
    }
  }

  show(title, () =>
    h(
      "form",
      { onsubmit },
      about && div("about", typeof about === "function" ? about() : about),
      fields.map((each) => field(each.label, control(each), each.hint)),
      problem && notice("bad", problem),
      div(
        "actions",
        button("Cancel", dismiss),
        h("button", { class: `button ${danger ? "danger" : "primary"}` }, verb),
      ),
    ),
  );
}

/** @type {(field: Field) => Tag} */
function control({ name, initial, optional, long, options }) {
  if (options) {
    const items = options.map(([value, text]) => h("option", { value }, text));
    return h("select", { name, value: initial ?? options[0][0] }, items);
  }
  const props = { name, value: initial ?? "", required: !optional, autocomplete: "off" };
  return long ? h("textarea", { ...props, rows: 8 }) : h("input", props);
}
