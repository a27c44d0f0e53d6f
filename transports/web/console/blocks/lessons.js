/** Knowledge, procedures and reflections: each a list, which a query turns into a recall. */

import { div, h, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { param } from "../core/route.js";
import { queryBox } from "../ui/controls.js";
import { valueView } from "../ui/json.js";
import { badge, empty, loaded, scroll, toolbar, when } from "../ui/layout.js";
import { list } from "../ui/table.js";
import { listing } from "./reads.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Path} from "../core/route.js" */

export const knowledgeTabs = tabsOf(
  "Sources",
  "book",
  'KnowledgeBase(store).ingest("docs/")',
  (item) =>
    "chunks" in item
      ? div(
          "line",
          h("code", { class: "clip grow" }, item.name),
          span("hint", counted(item.chunks, "chunk")),
          when(item.updated_at),
        )
      : [
          div(
            "line",
            h("code", { class: "clip" }, `${item.source}:${item.first_line}`),
            span("muted clip", item.headings.join(" › ")),
          ),
          valueView(item.content),
        ],
);

export const proceduresTabs = tabsOf(
  "Procedures",
  "shield",
  'Procedures(agent).set("tone", "Be brief.")',
  (item) => [
    div(
      "line",
      h("strong", { class: "clip" }, item.name),
      badge(item.when ? `when: ${item.when}` : "always"),
    ),
    valueView(item.content),
  ],
);

export const reflectionsTabs = tabsOf(
  "Reflections",
  "spark",
  "Reflections(agent).reflect(episodes.recent())",
  (item) => [
    valueView(item.content),
    div("line", span("hint", `from ${counted(item.sources.length, "source")}`), when(item.at)),
  ],
);

/** @type {(label: string, mark: import("../ui/icons.js").Icon, example: string, draw: (item: any) => Child) => (path: Path) => import("../ui/layout.js").Tab[]} */
function tabsOf(label, mark, example, draw) {
  /** @param {Path} path */
  function body(path) {
    const found = listing(path, "list", {}, true);
    const rows = { key: (/** @type {any} */ item) => item.id ?? item.name, version: () => 1 };
    const row = (/** @type {any} */ item) => [
      div("grow stack tight", draw(item)),
      item.score != null && badge(item.score.toFixed(2), "busy"),
    ];
    const none = () =>
      empty(
        mark,
        param("q") ? "Nothing matches" : `No ${label.toLowerCase()}`,
        "They appear as they are added.",
        example,
      );
    return div(
      "column",
      toolbar(
        queryBox("q", "Recall", { icon: "search", hint: "Recall, as an agent would", main: true }),
      ),
      loaded(found, (items) =>
        items.length ? scroll(list("card", items, rows, row), found.more()) : none(),
      ),
    );
  }
  return (path) => [{ id: "list", label, draw: () => body(path) }];
}
