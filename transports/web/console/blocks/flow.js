/** A flow's runs, and the steps that each has recorded. */

import { div, h, span } from "../core/dom.js";
import { adjust, param } from "../core/route.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { valueView } from "../ui/json.js";
import {
  badge,
  countdown,
  details,
  drawer,
  empty,
  loaded,
  notice,
  stateBadge,
  when,
} from "../ui/layout.js";
import { growing, list, table } from "../ui/table.js";
import { change, listing, read } from "./reads.js";

/** @import {Path} from "../core/route.js" */

/**
 * @typedef {{id: string, state: string, steps: number, last_step: string | null, waiting_for: string[], due_at: string | null, result: unknown, error: string | null, updated_at: string}} Run
 * @typedef {{number: number, kind: string, name: string, result: unknown, at: string}} Step
 */

/** @param {Path} path */
export const flowTabs = (path) => [
  { id: "runs", label: "Runs", draw: () => [runs(path), opened(path)] },
];

/** @param {Path} path */
function runs(path) {
  const found = listing(path, "list");
  /** @param {Run[]} all */
  function draw(all) {
    if (!all.length)
      return empty(
        "flow",
        "No runs",
        "Each run appears with its steps.",
        'Flow(thread).run("order-1", fulfil)',
      );
    const shown = table(
      "Runs",
      all,
      [
        { title: "Run", look: "key", cell: (run) => run.id },
        { title: "State", cell: (run) => stateBadge(run.state) },
        { title: "Last step", cell: (run) => run.last_step },
        {
          title: "Waits for",
          look: "main",
          cell: (run) =>
            div(
              "line",
              run.waiting_for.map((name) => badge(name)),
              countdown(run.due_at),
            ),
        },
        { title: "Steps", look: "number", cell: (run) => run.steps },
        { title: "Updated", look: "number", cell: (run) => when(run.updated_at) },
      ],
      {
        key: (run) => run.id,
        version: (run) => run.updated_at,
        open: (run) => adjust({ run: run.id }),
        chosen: param("run"),
      },
    );
    return [shown, found.more()];
  }
  return div("column", loaded(found, draw));
}

/** @param {Path} path */
function opened(path) {
  const id = param("run");
  const cancel = () =>
    ask({
      title: "Cancel this run?",
      about: "It ends for good.",
      fields: [{ name: "reason", label: "Why" }],
      verb: "Cancel run",
      danger: true,
      run: (why) => change(path, "cancel", { id, ...why }),
    });

  /** @param {Run | null} run */
  function draw(run) {
    if (!run) return div("none", "This run has been deleted.");
    const { limit, more } = growing(`steps ${id}`);
    /** @type {Step[]} */
    const steps = read(path, "steps", { id, limit }).data ?? [];
    const line = list("line-of", steps, { key: (step) => `${step.number}` }, (step) => [
      div(
        "line",
        h("strong", { class: "clip" }, step.name),
        step.kind !== "step" && badge(step.kind),
        span("grow"),
        when(step.at),
      ),
      step.result !== null && valueView(step.result),
    ]);
    const about = details({
      State: stateBadge(run.state),
      Result: run.result !== null && valueView(run.result),
    });
    const ended = ["completed", "failed", "cancelled"].includes(run.state);
    return [
      div("body", about, run.error && notice("bad", run.error), line, more(run.steps > limit)),
      !ended && h("footer", null, button("Cancel run", cancel)),
    ];
  }

  return id && drawer("run", id, loaded(read(path, "get", { id }), draw));
}
