/** A task board. */

import { div, h, span } from "../core/dom.js";
import { counted, percent, whole } from "../core/format.js";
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
  meter,
  notice,
  stateBadge,
  when,
  who,
} from "../ui/layout.js";
import { list } from "../ui/table.js";
import { change, read } from "./reads.js";

/** @import {Path} from "../core/route.js" */

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {number} number
 * @property {string} title
 * @property {string} description
 * @property {object} data
 * @property {string} state
 * @property {number} priority
 * @property {string | null} assignee
 * @property {string | null} worker
 * @property {string[]} depends_on
 * @property {string[]} blocked_by
 * @property {string | null} lease_ends
 * @property {number} attempts
 * @property {number} max_attempts
 * @property {number | null} progress
 * @property {string | null} note
 * @property {unknown} result
 * @property {string | null} error
 * @property {{comment: string, reviewer: string | null}[]} reviews
 * @property {string} updated_at
 */

/** @type {[title: string, tone: string, states: string[]][]} */
const LANES = [
  ["Pending", "", ["pending"]],
  ["In progress", "busy", ["in_progress"]],
  ["Completed", "good", ["completed"]],
  ["Stopped", "bad", ["failed", "cancelled", "skipped"]],
];

/** @param {Path} path */
export function tasksTabs(path) {
  return [
    { id: "board", label: "Board", draw: () => [loaded(read(path, "view"), board), opened(path)] },
  ];
}

/** @param {{counts: Record<string, number>, tasks: Task[]}} view */
function board({ counts, tasks }) {
  if (!tasks.length)
    return empty(
      "columns",
      "No tasks",
      "Tasks move across this board as workers claim them.",
      'Tasks(thread).add("Find sources")',
    );
  const lanes = LANES.map(([title, tone, states]) => {
    const own = tasks.filter((task) => states.includes(task.state));
    const total = states.reduce((sum, state) => sum + counts[state], 0);
    const rows = {
      key: (/** @type {Task} */ task) => task.id,
      version: (/** @type {Task} */ task) => task.state,
      open: (/** @type {Task} */ task) => adjust({ task: task.id }),
      chosen: param("task"),
    };
    return h(
      "section",
      { class: "lane", "aria-label": title },
      h("h2", null, span(`dot ${tone}`), title, span("tally", whole(total))),
      list("cards", own, rows, summary),
      total > own.length && div("none", `and ${whole(total - own.length)} more`),
    );
  });
  return div("lanes", lanes);
}

/** @param {Task} task */
function summary(task) {
  const running = task.state === "in_progress";
  const remark = task.error ?? (running ? task.note : null);
  return [
    h("p", { class: "prose clamp" }, task.title),
    remark && span("hint clip", remark),
    running &&
      task.progress !== null &&
      div("line", meter(task.progress, "Progress"), span("hint", percent(task.progress))),
    div(
      "line",
      span("hint", `#${task.number}`),
      task.state === "pending" &&
        task.blocked_by.length > 0 &&
        badge(`waits for ${task.blocked_by.length}`, "warn"),
      LANES[3][2].includes(task.state) && stateBadge(task.state),
      task.priority !== 0 && badge(`priority ${task.priority}`),
      running && countdown(task.lease_ends),
      span("grow"),
      who(task.state === "pending" ? task.assignee : task.worker),
    ),
  ];
}

/** @param {Path} path */
function opened(path) {
  const id = param("task");
  /** @type {(verb: string, method: string, name: string) => import("../core/dom.js").Tag} */
  const action = (verb, method, name) =>
    button(verb, () =>
      ask({
        title: verb,
        fields: [{ name, label: "Why" }],
        verb,
        run: (why) => change(path, method, { id, ...why }),
      }),
    );

  /** @param {Task | null} task */
  function draw(task) {
    if (!task) return div("none", "This task has been deleted.");
    const open = ["pending", "in_progress"].includes(task.state);
    const body = div(
      "body",
      h("h3", { class: "prose" }, task.title),
      task.description && valueView(task.description),
      task.error && notice("bad", task.error),
      details({
        State: stateBadge(task.state),
        Id: h("code", null, task.id),
        Worker: who(task.worker),
        "Reserved for": who(task.assignee),
        Attempts: `${task.attempts} of ${task.max_attempts}`,
        "Depends on":
          task.depends_on.length > 0 &&
          `${counted(task.depends_on.length, "task")}: ${task.depends_on.join(", ")}`,
        Note: task.note,
        Updated: when(task.updated_at),
        Data: Object.keys(task.data).length > 0 && valueView(task.data),
        Result: task.result !== null && valueView(task.result),
        Reviews:
          task.reviews.length > 0 &&
          task.reviews.map((review) => [who(review.reviewer), valueView(review.comment)]),
      }),
    );
    const actions = open
      ? [action("Skip task", "skip", "reason"), action("Cancel task", "cancel", "reason")]
      : action("Reopen task", "reopen", "comment");
    return [body, h("footer", null, actions)];
  }

  return id && drawer("task", "Task", loaded(read(path, "get", { id }), draw));
}
