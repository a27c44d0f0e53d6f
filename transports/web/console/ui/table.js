/** Tables and lists whose items open by a click, or by the arrow keys and Enter. */

import { div, h } from "../core/dom.js";
import { local } from "../core/screen.js";
import { button } from "./controls.js";

/** @import {Child, Tag} from "../core/dom.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {Child} title
 * @property {(item: T) => Child} cell
 * @property {string} [look] "main" wraps and takes the room, "number" aligns right.
 * @property {"ascending" | "descending"} [sorted]
 */

/**
 * @template T
 * @typedef {object} Rows
 * @property {(item: T) => string} key
 * @property {(item: T) => unknown} [version] A row lights up when this changes.
 * @property {(item: T) => void} [open]
 * @property {string} [chosen] The key of the one that is open.
 */

const [FIRST, MOST] = [100, 10_000];

/** @type {<T>(label: string, items: T[], columns: Column<T>[], rows: Rows<T>) => Tag} */
export function table(label, items, columns, rows) {
  const heads = columns.map(({ title, look, sorted }) =>
    h("th", { class: look, scope: "col", "aria-sort": sorted }, title),
  );
  const body = listed("tr", items, rows, (item) =>
    columns.map(({ cell, look }) => h("td", { class: look }, cell(item))),
  );
  const head = h("thead", null, h("tr", null, heads));
  return div("grid", h("table", { "aria-label": label }, head, h("tbody", null, body)));
}

/** @type {<T>(look: string, items: T[], rows: Rows<T>, draw: (item: T) => Child) => Tag} */
export function list(look, items, rows, draw) {
  return h("ul", { class: `list ${look}` }, listed("li", items, rows, draw));
}

/** How many items to read, and what draws the button that asks for more if there are any. */
export function growing(/** @type {string} */ name) {
  const [limit, setLimit] = local(`limit ${name}`, FIRST);
  /** @type {(any: unknown, label?: string) => Child} */
  const more = (any, label = "Show more") =>
    !!any &&
    limit < MOST &&
    div(
      "more",
      button(label, () => setLimit(Math.min(limit * 3, MOST))),
    );
  return { limit, more };
}

/** Move the focus among siblings, of which only one is a stop for Tab. @param {KeyboardEvent} event */
export function step(event) {
  const item = /** @type {HTMLElement} */ (event.currentTarget);
  /** @type {Record<string, Element | null | undefined>} */
  const targets = {
    ArrowDown: item.nextElementSibling,
    ArrowUp: item.previousElementSibling,
    Home: item.parentElement?.firstElementChild,
    End: item.parentElement?.lastElementChild,
  };
  if (event.target !== item || !(event.key in targets || event.key === "Enter")) return;
  event.preventDefault();
  if (event.key === "Enter") item.click();
  else /** @type {HTMLElement | null} */ (targets[event.key])?.focus();
}

/** @type {<T>(name: string, items: T[], rows: Rows<T>, draw: (item: T) => Child) => Tag[]} */
function listed(name, items, { key, version, open, chosen }, draw) {
  const stop = Math.max(0, items.map(key).indexOf(chosen ?? ""));
  return items.map((item, at) => {
    const opening = open && {
      tabindex: at === stop ? 0 : -1,
      "aria-current": key(item) === chosen ? true : null,
      onkeydown: step,
      onclick: (/** @type {any} */ event) =>
        event.target.closest("a, button, select") || open(item),
    };
    return h(name, { key: key(item), flash: version?.(item), ...opening }, draw(item));
  });
}
