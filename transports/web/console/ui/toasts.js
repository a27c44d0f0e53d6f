/** Brief news of what an action did. */

import { div, h } from "../core/dom.js";
import { redrawNow } from "../core/screen.js";
import { icon } from "./icons.js";

/** @type {Set<{text: string, bad: boolean}>} */
const shown = new Set();

/** @type {(text: string, bad?: boolean) => void} */
export function toast(text, bad = false) {
  const entry = { text, bad };
  shown.add(entry);
  setTimeout(() => (shown.delete(entry), redrawNow()), bad ? 9000 : 2500);
  redrawNow();
}

/** Run an action, tell the user if it fails, and say whether it worked. @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
    return true;
  } catch (error) {
    toast(/** @type {Error} */ (error).message, true);
    return false;
  }
}

export function toasts() {
  const items = [...shown].map(({ text, bad }) =>
    div(bad ? "toast bad" : "toast", icon(bad ? "alert" : "check"), text),
  );
  return h("div", { class: "toasts", role: "status" }, items);
}
