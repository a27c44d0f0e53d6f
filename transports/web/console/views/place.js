/** The page of a namespace or a block. */

import { blockOf, kindOf, placeIcon } from "../blocks/kinds.js";
import { h, span } from "../core/dom.js";
import { segmentName } from "../core/format.js";
import { href, pathParam } from "../core/route.js";
import { page, tabs } from "../ui/layout.js";
import { timeline } from "./changes.js";
import { contextPreview } from "./context.js";
import { documents } from "./documents.js";
import { playground } from "./search.js";

export function placePage() {
  const ns = pathParam();
  const [block, kind] = [blockOf(ns), kindOf(ns)];
  const raw = { id: "documents", label: "Documents", draw: () => documents(ns, !!block) };
  const search = { id: "search", label: "Search", draw: () => playground(ns, !!block) };
  const context = {
    id: "context",
    label: "Context",
    draw: () => contextPreview({ namespace: ns }),
  };
  const changes = { id: "changes", label: "Changes", draw: () => timeline(ns) };
  const ofBlock = kind?.hasContext ? [context, raw] : [raw, search];
  const all = block ? [...(kind?.tabs(ns) ?? []), ...ofBlock] : [raw, search, context];
  const address = (/** @type {string} */ tab) => href("data", { ns, tab });
  return page(crumbs(ns), null, tabs([...all, changes], address));
}

/** @param {import("../core/route.js").Path} path */
function crumbs(path) {
  const names = ["Data", ...path.map(segmentName)];
  return names.map((name, depth) => {
    if (depth === path.length) return [depth > 0 && placeIcon(path), span("clip", name)];
    const address = href("data", { ns: path.slice(0, depth) });
    return [h("a", { class: "clip", href: address }, name), span("slash", "/")];
  });
}
