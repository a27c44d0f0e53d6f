/** Goes to any page, namespace or block by a few letters of its name. */

import { placeIcon } from "../blocks/kinds.js";
import { paced } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { pathName } from "../core/format.js";
import { go, href } from "../core/route.js";
import { local } from "../core/screen.js";
import { dismiss, show } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { PAGES } from "./pages.js";

/** @import {Path} from "../core/route.js" */

export const showPalette = () => show("Go to", palette, "palette");

function palette() {
  const [{ match, at }, set] = local("palette", { match: "", at: 0 });
  const [entered, enter] = local(`entered ${match}`, false);
  const found = paced("devtools.places", { match, limit: 30 }, "places");
  const pages = PAGES.filter(({ title }) => title.toLowerCase().includes(match.toLowerCase()));
  const choices = [
    ...pages.map((page) => ({ text: page.title, mark: icon(page.icon), to: href(page.view) })),
    .../** @type {Path[]} */ (found.data ?? []).map((ns) => ({
      text: pathName(ns),
      mark: placeIcon(ns),
      to: href("data", { ns }),
    })),
  ];
  const choose = (/** @type {string} */ address) => (dismiss(), go(address));
  // Enter may come before the answer to what was typed, and then it waits for that.
  if (entered && choices[at] && (!found.stale || at < pages.length))
    queueMicrotask(() => choose(choices[at].to));

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const move = { ArrowDown: 1, ArrowUp: choices.length - 1 }[event.key];
    if (event.key === "Enter") enter(true);
    else if (move) {
      set({ match, at: (at + move) % choices.length });
      document
        .getElementById(`choice-${(at + move) % choices.length}`)
        ?.scrollIntoView({ block: "nearest" });
    } else return;
    event.preventDefault();
  }

  const input = h("input", {
    role: "combobox",
    "aria-label": "Go to",
    "aria-expanded": true,
    "aria-controls": "choices",
    "aria-activedescendant": `choice-${at}`,
    placeholder: "A page, a namespace or a block",
    oninput: (/** @type {any} */ event) => set({ match: event.target.value, at: 0 }),
    onkeydown,
  });
  const options = choices.map(({ text, mark, to }, number) => {
    const props = { id: `choice-${number}`, role: "option", "aria-selected": number === at };
    return h("li", { ...props, onclick: () => choose(to) }, mark, span("clip", text));
  });
  return [
    div("ask", icon("search"), input),
    h("ul", { id: "choices", role: "listbox", "aria-busy": !!found.stale }, options),
    !choices.length && div("none", "Nothing has that in its name."),
  ];
}
