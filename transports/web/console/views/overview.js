/** The first page: what the store holds, and what is happening in it. */

import { placeTile } from "../blocks/kinds.js";
import { paced } from "../core/data.js";
import { div } from "../core/dom.js";
import { pathName, whole } from "../core/format.js";
import { go, href } from "../core/route.js";
import { button, link } from "../ui/controls.js";
import { card, empty, loaded, page, scroll, stats } from "../ui/layout.js";
import { changeList, feed, folded } from "./changes.js";
import { latest } from "./samples.js";
import { changesChart } from "./server.js";

/** @typedef {{documents: number, namespaces: number, blocks: number, examples: import("../core/route.js").Path[]}} Overview */

const EXAMPLE = `import crux
from crux.blocks import Facts

store = crux.open("app.db")
store.namespace("notes").set("a", {"text": "hi"}, ttl=600)
Facts(store.namespace("user", "kim")).add("Lives in Oslo")`;

export function overviewPage() {
  return page("Overview", null, loaded(paced("devtools.overview"), draw));
}

/** @param {Overview} overview */
function draw({ documents, namespaces, blocks, examples }) {
  if (!documents) {
    const about = "Write to it from any process, and watch this page change.";
    const create = button("New document", () => go(href("data", { doc: "new" })), { icon: "plus" });
    return empty("spark", "This store is empty", about, EXAMPLE, create);
  }
  const tiles = examples.map((ns) => placeTile(ns, pathName(ns.slice(0, -1))));
  const recent = loaded(feed([]), (entries) => changeList([], folded(entries).slice(0, 6), false));
  return scroll(
    stats(
      ["Documents", whole(documents)],
      ["Namespaces", whole(namespaces)],
      ["Blocks", whole(blocks)],
      ["Connections", latest && whole(latest.connections)],
    ),
    tiles.length > 0 && div("tiles", tiles),
    card("Latest changes", link(href("changes"), "See all"), recent),
    card("Changes a second", null, changesChart()),
  );
}
