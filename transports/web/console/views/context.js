/** The context that an agent would get, and what its token budget leaves out. */

import { live } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { whole } from "../core/format.js";
import { param } from "../core/route.js";
import { NEUTRAL, hueAt, shares, swatch } from "../ui/charts.js";
import { button, queryBox, slider } from "../ui/controls.js";
import { badge, card, empty, loaded, scroll, toolbar } from "../ui/layout.js";
import { toast } from "../ui/toasts.js";

/**
 * @typedef {[text: string, tokens: number]} Item
 * @typedef {{name: string, included: Item[], omitted: Item[]}} Share
 * @typedef {{text: string, tokens: number, sections: Share[]}} Preview
 */

const EXAMPLE = `memory = Memory(Facts(thread), Episodes(thread))
memory.context("where does Kim live?", max_tokens=800).text`;

/** @param {Record<string, unknown>} source A `namespace`, or a `principal` and perhaps a `space`. */
export function contextPreview(source) {
  const budget = Math.round(+param("budget", "800")) || 800;
  const focus = { query: param("q").trim() || null, conversation: param("conversation") || null };
  const asked = { ...source, ...focus, max_tokens: budget };
  const preview = live("devtools.context", asked, `context ${JSON.stringify(source)}`);
  return div(
    "column",
    toolbar(
      queryBox("q", "Query", { icon: "search", hint: "What the user asks", main: true }),
      queryBox("conversation", "Conversation", { icon: "chat" }),
      slider("budget", "Tokens", budget, [50, 4000, 50]),
    ),
    loaded(preview, (data) => shown(data, budget)),
  );
}

/** @type {(preview: Preview, budget: number) => import("../core/dom.js").Child} */
function shown({ text, tokens, sections }, budget) {
  if (!sections.length) {
    const about =
      "What the blocks here would put in a prompt appears as soon as they have something to say.";
    return empty("spark", "The context is empty", about, EXAMPLE);
  }
  const parts = sections.map(({ name, included }, at) => {
    return { name, hue: hueAt(at), value: included.reduce((sum, [, cost]) => sum + cost, 0) };
  });
  parts.push({
    name: "tags",
    hue: NEUTRAL,
    value: tokens - parts.reduce((sum, part) => sum + part.value, 0),
  });
  /** @type {(look: string) => (item: Item) => import("../core/dom.js").Tag} */
  const row =
    (look) =>
    ([words, cost]) =>
      h(
        "li",
        { class: look },
        h("p", { class: "prose clamp grow" }, words),
        look && badge("left out"),
        span("tally", cost),
      );
  const cards = sections.map(({ name, included, omitted }, at) =>
    card(
      swatch(hueAt(at), name),
      `${included.length} of ${included.length + omitted.length} fit`,
      h("ul", { class: "list" }, included.map(row("")), omitted.map(row("omitted"))),
    ),
  );
  const copy = async () => (await navigator.clipboard.writeText(text), toast("Copied"));
  return scroll(
    div(
      "card budget",
      div(
        "line",
        h("strong", null, whole(tokens)),
        span("muted grow", `of ${whole(budget)} tokens, by estimate`),
        div(
          "legend",
          parts.map(({ name, hue, value }) => swatch(hue, name, h("strong", null, value))),
        ),
      ),
      shares(parts, budget),
    ),
    div(
      "halves",
      div("stack", cards),
      card(
        "The prompt's text",
        button("Copy", copy, { icon: "copy", look: "quiet" }),
        h("pre", { class: "prompt" }, text),
      ),
    ),
  );
}
