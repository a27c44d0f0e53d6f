/** Keys that work on every page. */

import { div, h } from "../core/dom.js";
import { button } from "../ui/controls.js";
import { dismiss, show } from "../ui/dialog.js";
import { details } from "../ui/layout.js";
import { showPalette } from "./palette.js";

export const MODIFIER = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    const typing = /** @type {Element} */ (event.target).matches("input, textarea, select");
    const key = (event.ctrlKey || event.metaKey ? "+" : "") + event.key;
    if (key === "+k") showPalette();
    else if (key === "Escape") find("[data-closes]")?.click();
    else if ((key === "+s" || key === "+Enter") && find("[data-saves]"))
      find("[data-saves]")?.click();
    else if (typing || event.altKey) return;
    else if (key === "/") find("[data-main]")?.focus();
    else if (key === "n") find("[data-creates]")?.click();
    else if (key === "t") find('[role="treeitem"][tabindex="0"]')?.focus();
    else if (key === "l") find('main :is(tr, li)[tabindex="0"]')?.focus();
    else if (key === "?") showShortcuts();
    else return;
    event.preventDefault();
  });
}

export function showShortcuts() {
  const keys = (/** @type {string[]} */ ...names) => names.map((name) => h("kbd", null, name));
  const draw = () => [
    details({
      "Go to a page, namespace or block": keys(`${MODIFIER} K`),
      "Filter or search": keys("/"),
      "The tree": keys("T"),
      "The page's list": keys("L"),
      "Move, and open": keys("↑", "↓", "←", "→", "Enter"),
      "Make a new one": keys("N"),
      "Save a document": keys(`${MODIFIER} S`),
      Close: keys("Esc"),
    }),
    div("actions", button("Done", dismiss)),
  ];
  show("Keyboard shortcuts", draw, "shortcuts");
}

/** @type {(selector: string) => HTMLElement | null} */
const find = (selector) => document.querySelector(selector);
