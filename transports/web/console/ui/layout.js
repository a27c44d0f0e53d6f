/** The parts that pages are made of. */

import { div, h, span } from "../core/dom.js";
import { ago, duration, since, words } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { iconButton } from "./controls.js";
import { icon } from "./icons.js";

/** @import {Child, Tag} from "../core/dom.js" */
/** @import {Result} from "../core/data.js" */
/** @import {Moment} from "../core/format.js" */
/** @import {Icon} from "./icons.js" */

/** @typedef {{id: string, label: string, draw: () => Child, badge?: Child}} Tab */

/** @type {Record<string, string>} */
const TONES = Object.fromEntries(
  Object.entries({
    good: "active approved completed finished validated set write final current",
    busy: "in_progress running streaming ready",
    warn: "proposed suspended interrupted expire blocked reset archived admin",
    bad: "failed rejected delete deleting",
  }).flatMap(([tone, states]) => states.split(" ").map((state) => [state, tone])),
);

/** @type {(title: Child, actions: Child, ...body: Child[]) => Tag} */
export function page(title, actions, ...body) {
  return div("page", h("header", null, h("h1", null, title), div("actions", actions)), body);
}

/** The tabs, and the body of the one that the address names. @type {(all: Tab[], address: (id: string) => string) => Child} */
export function tabs(all, address) {
  const chosen = all.find((tab) => tab.id === param("tab")) ?? all[0];
  const links = all.map(({ id, label, badge }) => {
    const props = { key: id, href: address(id), "aria-current": id === chosen.id ? "page" : null };
    return h("a", props, label, badge ? span("count", badge) : null);
  });
  return [
    h("nav", { class: "tabs", "aria-label": "Views" }, links),
    h("div", { key: chosen.id, class: "pane" }, chosen.draw()),
  ];
}

/** @type {(...children: Child[]) => Tag} */
export const scroll = (...children) => div("scroll", div("content", children));

/** @type {(...children: Child[]) => Tag} */
export const toolbar = (...children) => div("toolbar", children);

/** @type {(title: Child, aside: Child, ...body: Child[]) => Tag} */
export function card(title, aside, ...body) {
  const header = h("header", null, h("h2", null, title), div("aside", aside));
  return h("section", { class: "card" }, header, body);
}

/** A panel at the side, which is open for as long as the address has the parameter `name`. */
export function drawer(
  /** @type {string} */ name,
  /** @type {string} */ title,
  /** @type {Child[]} */ ...body
) {
  const opener = document.activeElement;
  /** @param {HTMLElement} element */
  function mount(element) {
    Object.assign(element, { opener });
    const first = /** @type {HTMLElement | null} */ (element.querySelector("[required]"));
    (first ?? element).focus();
  }
  function close() {
    /** @type {any} */ (document.querySelector(".drawer"))?.opener?.focus();
    adjust({ [name]: null });
  }
  const closer = iconButton("close", "Close", close, { "data-closes": true });
  const props = { key: param(name), class: "drawer", tabindex: -1, "aria-label": title, mount };
  return h("aside", props, h("header", null, h("h2", null, title), closer), body);
}

/** @type {(...figures: [string, Child, Child?][]) => Tag} */
export function stats(...figures) {
  const cells = figures.map(([label, value, note]) =>
    div("stat", span("muted", label), h("strong", null, value ?? "–"), note && span("hint", note)),
  );
  return div("stats", cells);
}

/** Rows whose value is absent are left out. @type {(rows: Record<string, Child>) => Tag} */
export function details(rows) {
  const present = Object.entries(rows).filter(([, value]) => value || value === 0);
  const items = present.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]);
  return h("dl", null, items);
}

/** @type {(name: Icon, title: string, text: Child, code?: string, action?: Child) => Tag} */
export function empty(name, title, text, code, action) {
  const sample = code && h("pre", { class: "sample" }, code);
  return div(
    "empty",
    div("emblem", icon(name)),
    h("h2", null, title),
    h("p", null, text),
    sample,
    action,
  );
}

/** @type {(tone: string, ...children: Child[]) => Tag} */
export function notice(tone, ...children) {
  return h("div", { class: `notice ${tone}`, role: "alert" }, icon("alert"), div("grow", children));
}

/** @type {<T>(result: Result<T>, draw: (data: T) => Child) => Child} */
export function loaded({ data, error }, draw) {
  if (error) return notice("bad", error.message);
  if (data !== undefined) return draw(data);
  return h("div", { key: "loading", class: "loading", "aria-busy": true }, "Loading…");
}

/** @type {(text: Child, tone?: string) => Tag} */
export const badge = (text, tone = "") => span(`badge ${tone}`, text);

/** @param {string} state */
export const stateBadge = (state) =>
  badge(words(state), Object.hasOwn(TONES, state) ? TONES[state] : "");

/** Someone, always in the same colour. @param {string | null} name */
export function who(name) {
  if (!name) return null;
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7);
  const props = { class: "avatar", style: { "--hue": hue }, "aria-hidden": true };
  return span("who", h("span", props, [...name][0]), span("clip", name));
}

/** @param {Moment} moment */
export function when(moment) {
  return h("time", { class: "muted", title: new Date(moment).toISOString() }, ago(moment));
}

/** @param {Moment | null} deadline */
export function countdown(deadline) {
  if (deadline === null) return null;
  const left = -since(deadline);
  return span(left < 60_000 ? "countdown soon" : "countdown", icon("clock"), duration(left));
}

/** @type {(share: number, label: string) => Tag} */
export function meter(share, label) {
  const props = { class: "meter", role: "meter", "aria-label": label, "aria-valuemax": 1 };
  const bar = h("span", { style: { width: `${share * 100}%` } });
  return h("span", { ...props, "aria-valuenow": share }, bar);
}
