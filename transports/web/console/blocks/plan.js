/** A plan, and each revision of it. */

import { div, h, span } from "../core/dom.js";
import { adjust, param } from "../core/route.js";
import { badge, card, empty, loaded, scroll, when, who } from "../ui/layout.js";
import { growing, list } from "../ui/table.js";
import { read } from "./reads.js";

/** @typedef {{version: number, goal: string, steps: string[], reason: string | null, author: string | null, created_at: string}} Revision */

/** @param {import("../core/route.js").Path} path */
export function planTabs(path) {
  function draw() {
    const { limit, more } = growing("revisions");
    return loaded(read(path, "history", { limit }, true), (all) =>
      revisions(all, more(all.length === limit)),
    );
  }
  return [{ id: "plan", label: "Plan", draw }];
}

/** @type {(all: Revision[], more: import("../core/dom.js").Child) => import("../core/dom.js").Child} */
function revisions(all, more) {
  if (!all.length)
    return empty(
      "list",
      "No plan",
      "A plan keeps every version of itself.",
      'Plan(thread).set("Ship it", ["Build", "Test"])',
    );
  const at = Math.max(
    0,
    all.findIndex((each) => each.version === +param("version")),
  );
  const [shown, before = shown] = [all[at], all[at + 1]];
  const rows = {
    key: (/** @type {Revision} */ each) => `${each.version}`,
    open: (/** @type {Revision} */ each) =>
      adjust({ version: each === all[0] ? null : each.version }),
    chosen: `${shown.version}`,
  };
  const index = list("index", all, rows, (each) => [
    div("line", h("strong", { class: "grow" }, `Version ${each.version}`), when(each.created_at)),
    span("hint clip", each.reason),
  ]);
  const steps = shown.steps.map((step) =>
    h("li", { class: "prose" }, step, " ", !before.steps.includes(step) && badge("new", "good")),
  );
  const dropped = before.steps
    .filter((step) => !shown.steps.includes(step))
    .map((step) => h("del", { class: "prose muted" }, step));
  const body = div("body stack tight", h("ol", { class: "steps" }, steps), dropped);
  return [div("side", index, more), scroll(card(shown.goal, who(shown.author), body))];
}
