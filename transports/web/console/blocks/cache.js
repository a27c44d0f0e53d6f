/** A semantic cache: how often it hits, and what it holds. */

import { stringify } from "../../src/index.js";
import { div, h } from "../core/dom.js";
import { percent, whole } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { shares, swatch } from "../ui/charts.js";
import { select } from "../ui/controls.js";
import { card, countdown, loaded, scroll, stats } from "../ui/layout.js";
import { growing, table } from "../ui/table.js";
import { read, survey } from "./reads.js";

/** @import {Path} from "../core/route.js" */

/**
 * @typedef {Record<"size" | "hits" | "exact_hits" | "similar_hits" | "misses" | "hit_rate" | "evicted" | "expired", number>} Stats
 * @typedef {{prompt: string, answer: unknown, model: string | null, hits: number, expires_at: string | null}} Entry
 */

/** @param {Path} path */
export function cacheTabs(path) {
  const draw = () =>
    loaded(read(path, "stats"), (figures) => scroll(summary(figures), entries(path)));
  return [{ id: "hits", label: "Hits", draw }];
}

/** @param {Stats} figures */
function summary({ size, hits, exact_hits, similar_hits, misses, hit_rate, evicted, expired }) {
  const parts = [
    { name: "The same prompt", value: exact_hits, hue: 280 },
    { name: "A rewording", value: similar_hits, hue: 175 },
    { name: "Missed", value: misses, hue: 60 },
  ];
  const legend = parts.map(({ name, value, hue }) =>
    swatch(hue, name, h("strong", null, whole(value))),
  );
  return [
    stats(
      [
        "Hit rate",
        hits + misses ? percent(hit_rate) : null,
        `${whole(hits)} of ${whole(hits + misses)}`,
      ],
      ["Entries", whole(size)],
      ["Expired", whole(expired)],
      ["Evicted", whole(evicted)],
    ),
    div("card budget", div("legend", legend), shares(parts, hits + misses)),
  ];
}

/** @param {Path} path */
function entries(path) {
  const user = param("user");
  /** @type {string[]} */
  const users = [...new Set([user, ...(survey(path, "users").data ?? [])])]
    .filter(Boolean)
    .slice(0, 1000);
  const { limit, more } = growing(`entries ${user}`);
  const options = ["", ...users].map(
    (name) => /** @type {[string, string]} */ ([name, name || "Shared"]),
  );

  /** @param {{items: Entry[], cursor: string | null}} page */
  function draw({ items: entries, cursor }) {
    if (!entries.length)
      return div(
        "none",
        users.length && !user ? "No entry is shared. Choose a user." : "No entries.",
      );
    const shown = table(
      "Entries",
      entries.toSorted((a, b) => b.hits - a.hits),
      [
        {
          title: "Prompt",
          look: "main",
          cell: ({ prompt }) => h("p", { class: "prose clamp" }, prompt),
        },
        {
          title: "Answer",
          look: "main",
          cell: ({ answer }) =>
            h(
              "p",
              { class: "prose clamp muted" },
              typeof answer === "string" ? answer : stringify(answer),
            ),
        },
        { title: "Model", cell: (entry) => entry.model },
        { title: "Expires", cell: (entry) => countdown(entry.expires_at) },
        { title: "Hits", look: "number", cell: (entry) => whole(entry.hits) },
      ],
      { key: (entry) => entry.prompt, version: (entry) => entry.hits + 1 },
    );
    return [shown, more(cursor)];
  }

  const page = read(path, "entries", { user: user || null, limit }, true);
  return card(
    "Entries",
    select("User", options, user, (user) => adjust({ user })),
    loaded(page, draw),
  );
}
