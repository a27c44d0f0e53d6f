/** The console is one function from state to tags. This runs it whenever something changes. */

import { patch } from "./dom.js";

/** @import {Tag} from "./dom.js" */

/** @type {Map<string, {thing: any, drawn: number, release?: (thing: any) => void}>} */
const held = new Map();
let draw = () => {};
let drawings = 0;
let due = false;

/** @type {(root: Element, view: () => Tag) => void} */
export function start(root, view) {
  /** @type {Tag[]} */
  let shown = [];
  draw = () => {
    if (!due) return;
    due = false;
    drawings++;
    patch(root, shown, (shown = [view()]));
    for (const [name, entry] of held) {
      if (entry.drawn === drawings) continue;
      held.delete(name);
      entry.release?.(entry.thing);
    }
  };
  setInterval(redraw, 1000); // for countdowns and ages
  redrawNow();
}

/** Draw for the next frame, however often this is called until then. A hidden tab has none. */
export function redraw() {
  if (!due) requestAnimationFrame(() => draw());
  due = true;
}

/** Draw before the user's next key. */
export function redrawNow() {
  due = true;
  queueMicrotask(() => draw());
}

/**
 * Something that lasts for as long as each drawing asks for it by name.
 * @type {<T>(name: string, make: () => T, release?: (thing: T) => void) => T}
 */
export function hold(name, make, release) {
  const entry = held.get(name) ?? { thing: make(), drawn: 0, release };
  entry.drawn = drawings;
  held.set(name, entry);
  return entry.thing;
}

/**
 * A view's own state, which goes when the view does.
 * @type {<T>(name: string, initial: T) => [T, (next: T) => void]}
 */
export function local(name, initial) {
  const cell = hold(`local ${name}`, () => ({ value: initial }));
  return [cell.value, (next) => ((cell.value = next), redrawNow())];
}
