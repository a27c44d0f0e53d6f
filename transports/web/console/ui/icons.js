/** Line icons, on a grid of 16. */

import { h } from "../core/dom.js";

const PATHS = {
  alert: "M8 2.5 14 13H2ZM8 6.8v2.7M8 11.2v.1",
  back: "M10 3.5 5.5 8l4.5 4.5",
  block: "M8 2l5.5 3v6L8 14l-5.5-3V5ZM2.5 5 8 8l5.5-3M8 8v6",
  board: "M2.5 3h11v8h-11ZM5 6h4M5 8.3h6M5.5 11l-1 2.5M10.5 11l1 2.5",
  bolt: "M9 2 3.5 9h4L7 14l5.5-7h-4Z",
  book: "M8 4.2C6.5 3 4.5 3 2.5 3v9.3c2 0 4 0 5.5 1.2 1.5-1.2 3.5-1.2 5.5-1.2V3c-2 0-4 0-5.5 1.2ZM8 4.2v9.3",
  braces:
    "M6 2.5C3.5 2.5 5.5 8 2.5 8c3 0 1 5.5 3.5 5.5M10 2.5c2.5 0 .5 5.5 3.5 5.5-3 0-1 5.5-3.5 5.5",
  bulb: "M6 11c0-1.6-2-2.2-2-4.8a4 4 0 0 1 8 0c0 2.6-2 3.2-2 4.8ZM6.5 13.5h3",
  chat: "M2.5 3h11v8H7.5l-3 2.5V11h-2Z",
  check: "M3 8.5 6.5 12 13 4.5",
  clock: "M8 2.2a5.8 5.8 0 1 0 0 11.6A5.8 5.8 0 0 0 8 2.2ZM8 5v3l2 1.5",
  close: "M4 4l8 8M12 4l-8 8",
  columns: "M2.5 3h3v10h-3ZM6.5 3h3v6h-3ZM10.5 3h3v8h-3Z",
  copy: "M5.5 5.5h8v8h-8ZM3 10.5h-.5v-8h8V3",
  download: "M8 2.5v8M4.5 7.5 8 11l3.5-3.5M3 13.5h10",
  edit: "M11 2.5 13.5 5l-8 8-3 .5.5-3Z",
  file: "M3.5 2h5.5l3.5 3.5V14h-9ZM9 2v3.5h3.5",
  filter: "M2.5 4h11M4.5 8h7M6.5 12h3",
  flow: "M2.5 2.5h4v4h-4ZM9.5 9.5h4v4h-4ZM4.5 6.5v5h5",
  folder: "M2 3.5h4.2L7.7 5H14v7.5H2Z",
  home: "M2.5 2.5H7V7H2.5ZM9 2.5h4.5V7H9ZM2.5 9H7v4.5H2.5ZM9 9h4.5v4.5H9Z",
  key: "M10.5 2.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6ZM8.4 7.6 2.5 13.5M4 12l1.7 1.7M6 10l1.4 1.4",
  keyboard: "M1.5 4h13v8h-13ZM4.2 6.7h.1M6.7 6.7h.1M9.2 6.7h.1M11.7 6.7h.1M5 9.5h6",
  leave: "M6.5 2.5h-4v11h4M6.5 8h7M10.5 5l3 3-3 3",
  list: "M6 4h7.5M6 8h7.5M6 12h7.5M2.8 4h.1M2.8 8h.1M2.8 12h.1",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  moon: "M13.3 9.7A5.7 5.7 0 0 1 6.3 2.7a5.7 5.7 0 1 0 7 7Z",
  next: "M6 3.5 10.5 8 6 12.5",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  people:
    "M6 3a2.3 2.3 0 1 0 0 4.6A2.3 2.3 0 0 0 6 3ZM1.8 13c0-4.4 8.4-4.4 8.4 0M10.5 3.2a2.3 2.3 0 0 1 0 4.2M12 10c1.3.4 2.2 1.4 2.2 3",
  play: "M5 3l7.5 5L5 13Z",
  plus: "M8 3v10M3 8h10",
  pulse: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.3 10.3l3.2 3.2",
  shield: "M8 2l5 1.8V8c0 3-2.2 5-5 6-2.8-1-5-3-5-6V3.8ZM6 8l1.5 1.5L10.2 6.5",
  spark: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14 6.4 9.6 2 8l4.4-1.6Z",
  sun: "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4ZM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  table: "M2 3h12v10H2ZM2 6.5h12M6 6.5V13",
  trash: "M2.8 4.5h10.4M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  wave: "M2.5 7v2M5.2 4.5v7M8 2.5v11M10.8 5.5v5M13.5 7v2",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const props = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true };
  return h("svg", props, h("path", { d: PATHS[name] }));
}
