/** A model's output, as it is written. */

import { div, h, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { card, empty, loaded, notice, scroll, stateBadge } from "../ui/layout.js";
import { read } from "./reads.js";

/** @param {import("../core/route.js").Path} path */
export function streamTabs(path) {
  return [{ id: "output", label: "Output", draw: () => loaded(read(path, "view"), output) }];
}

/** @param {{text: string, offset: number, state: string, error: string | null}} stream */
function output({ text, offset, state, error }) {
  if (state === "waiting")
    return empty("wave", "Nothing has been written", "Text appears here as a model writes it.");
  const prose = h("p", { class: "prose" }, text, state === "streaming" && span("caret"));
  const about = [counted(offset, "character"), stateBadge(state)];
  return scroll(error && notice("bad", error), card("Output", about, div("body", prose)));
}
