/** Facts: those that are held, those that wait for review, and what was held before. */

import { div, h, span } from "../core/dom.js";
import { day } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { button, queryBox } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { valueView } from "../ui/json.js";
import {
  badge,
  card,
  countdown,
  details,
  drawer,
  empty,
  loaded,
  meter,
  scroll,
  stateBadge,
  toolbar,
  when,
} from "../ui/layout.js";
import { list, table } from "../ui/table.js";
import { decayTab } from "./decay.js";
import { change, listing, read, survey } from "./reads.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Path} from "../core/route.js" */
/** @import {Column} from "../ui/table.js" */

/**
 * @typedef {{id: string, content: string, type: string, subject: string | null, predicate: string | null, confidence: number, importance: number, metadata: object, source: string | null}} Draft
 * @typedef {Draft & {valid_from: string, valid_until: string | null, expires_at: string | null, score: number | null}} Fact
 * @typedef {Draft & {proposed_at: string, action: string, target: string | null}} Proposal
 */

/** @type {Column<Fact>[]} */
const COLUMNS = [
  { title: "Fact", look: "main", cell: (fact) => h("p", { class: "prose clamp" }, fact.content) },
  { title: "Subject", cell: (fact) => fact.subject },
  { title: "Predicate", cell: (fact) => fact.predicate && badge(fact.predicate) },
  { title: "Confidence", cell: (fact) => meter(fact.confidence, "Confidence") },
];

/** @param {Path} path */
export function factsTabs(path) {
  const waiting = listing(path, "proposals");
  const count = waiting.data?.length && `${waiting.data.length}${waiting.more() ? "+" : ""}`;
  return [
    { id: "facts", label: "Facts", draw: () => [held(path), history(path)] },
    { id: "proposals", label: "Proposals", badge: count, draw: () => proposals(path, waiting) },
    { id: "history", label: "History", draw: () => [past(path), history(path)] },
    decayTab(path),
  ];
}

/** @type {(label: string, facts: Fact[], ...more: Column<Fact>[]) => Child} */
function factTable(label, facts, ...more) {
  return table(label, facts, [...COLUMNS, ...more], {
    key: (fact) => fact.id,
    version: (fact) => fact.content,
    open: (fact) => adjust({ fact: fact.id }),
    chosen: param("fact"),
  });
}

/** @param {Path} path */
function held(path) {
  const found = listing(path, "list", {}, true);
  /** @type {Column<Fact>} */
  const last = param("q").trim()
    ? { title: "Score", look: "number", cell: (fact) => fact.score?.toFixed(3) }
    : {
        title: "Since",
        look: "number",
        cell: (fact) => countdown(fact.expires_at) ?? when(fact.valid_from),
      };
  const example = 'facts.add("Lives in Oslo", subject="kim", predicate="city")';
  const none = () =>
    empty(
      "bulb",
      param("q") ? "No fact matches" : "No facts are held",
      "What an agent learns appears here.",
      example,
    );
  return div(
    "column",
    toolbar(
      queryBox("q", "Recall", {
        icon: "search",
        hint: "Recall facts, as an agent would",
        main: true,
      }),
    ),
    loaded(found, (facts) =>
      facts.length ? [factTable("Facts", facts, last), found.more()] : none(),
    ),
  );
}

/** @param {Path} path */
function past(path) {
  /** @type {Column<Fact>} */
  const period = { title: "Held", look: "number", cell: (fact) => span("muted", periodOf(fact)) };
  const none = () =>
    empty(
      "clock",
      "Nothing has been replaced",
      "A fact that is superseded, reworded or retired is kept here.",
    );
  return div(
    "column",
    loaded(survey(path, "past"), (facts) =>
      facts.length ? factTable("Past facts", facts, period) : none(),
    ),
  );
}

/** The drawer of one fact, with all that were in line with it. @param {Path} path */
function history(path) {
  const id = param("fact");
  if (!id) return null;
  const retire = () =>
    ask({
      title: "Retire this fact?",
      about: "It is no longer held, and stays in the history.",
      verb: "Retire",
      danger: true,
      run: () => change(path, "retire", { id }),
    });

  /** @param {Fact[]} line */
  function draw(line) {
    const fact = line.findLast((each) => each.id === id);
    if (!fact) return div("none", "This fact has been deleted.");
    const steps = list("line-of", line.toReversed(), { key: (each) => each.id }, (each) => [
      h("p", { class: each.valid_until ? "prose muted" : "prose" }, each.content),
      div("line", !each.valid_until && stateBadge("current"), span("hint", periodOf(each))),
    ]);
    const { type, subject, predicate, confidence, importance, source, metadata } = fact;
    const about = details({
      Type: type,
      Subject: subject,
      Predicate: predicate,
      Confidence: confidence,
      Importance: importance,
      Source: source,
    });
    const footer = !fact.valid_until && h("footer", null, button("Retire", retire));
    return [
      div("body", steps, about, Object.keys(metadata).length > 0 && valueView(metadata)),
      footer,
    ];
  }

  return drawer("fact", "History", loaded(read(path, "history", { id }), draw));
}

/** @type {(path: Path, waiting: ReturnType<typeof listing>) => Child} */
function proposals(path, waiting) {
  /** @param {Proposal} proposal */
  function draw({ id, content, action, target, subject, predicate, confidence, proposed_at }) {
    const old = target && read(path, "get", { id: target }).data?.content;
    const reword = () =>
      ask({
        title: "Approve in other words",
        fields: [{ name: "content", label: "Fact", initial: content, long: true }],
        verb: "Approve",
        run: (answers) => change(path, "approve", { proposal: id, ...answers }),
      });
    return [
      div(
        "grow stack tight",
        old && h("del", { class: "prose muted" }, old),
        h("p", { class: "prose" }, content),
        div(
          "line",
          badge(action, "warn"),
          subject && badge(subject),
          predicate && badge(predicate),
          span("hint", `confidence ${confidence}`),
          when(proposed_at),
        ),
      ),
      button("Reject", () => change(path, "reject", { proposal: id }), { look: "quiet" }),
      button("Edit", reword),
      button("Approve", () => change(path, "approve", { proposal: id }), {
        icon: "check",
        look: "primary",
      }),
    ];
  }
  return loaded(waiting, (items) => {
    if (!items.length)
      return empty(
        "check",
        "Nothing waits for review",
        "With review on, what a model extracts waits here for a person.",
        "Facts(thread, model=model, review=True)",
      );
    return scroll(
      card(
        "Waiting for review",
        null,
        list("", items, { key: (each) => each.id, version: () => 1 }, draw),
      ),
      waiting.more(),
    );
  });
}

/** @param {Fact} fact */
const periodOf = ({ valid_from, valid_until }) =>
  valid_until ? `${day(valid_from)} to ${day(valid_until)}` : `since ${day(valid_from)}`;
