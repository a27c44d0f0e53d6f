/** A blackboard's fields with their authors, and a working state. */

import { div, h } from "../core/dom.js";
import { valueView } from "../ui/json.js";
import { card, empty, loaded, scroll, when, who } from "../ui/layout.js";
import { read } from "./reads.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Path} from "../core/route.js" */

/** @param {Path} path */
export function blackboardTabs(path) {
  function draw() {
    /** @type {Record<string, {by: string | null, at: string}>} */
    const authors = read(path, "authors").data ?? {};
    const signature = (/** @type {string} */ name) =>
      Object.hasOwn(authors, name) && [who(authors[name].by), when(authors[name].at)];
    return fields(path, signature, 'Blackboard(thread, agent="planner").patch(topic="tides")');
  }
  return [{ id: "fields", label: "Fields", draw }];
}

/** @param {Path} path */
export function stateTabs(path) {
  const draw = () => fields(path, () => null, 'WorkingState(thread).patch(step="triage")');
  return [{ id: "fields", label: "State", draw }];
}

/** @type {(path: Path, signature: (name: string) => Child, example: string) => Child} */
function fields(path, signature, example) {
  return loaded(read(path, "get"), (/** @type {Record<string, unknown>} */ values) => {
    const cards = Object.entries(values).map(([name, value]) => {
      const body = h("div", { class: "body", flash: value }, shown(value));
      return card(h("code", null, name), signature(name), body);
    });
    if (cards.length) return scroll(div("masonry", cards));
    return empty(
      "board",
      "No field has been written",
      "A schema's defaults are in your program, not in the store.",
      example,
    );
  });
}

/** @param {unknown} value */
function shown(value) {
  if (typeof value === "number") return h("strong", { class: "large" }, value);
  const texts =
    Array.isArray(value) &&
    value.length &&
    value.length <= 200 &&
    value.every((item) => typeof item === "string");
  if (!texts) return valueView(value);
  return h(
    "ol",
    { class: "steps" },
    value.map((item) => h("li", null, valueView(item))),
  );
}
