/** How each kind of block is shown. */

import { div, h, span } from "../core/dom.js";
import { segmentName } from "../core/format.js";
import { href } from "../core/route.js";
import { spacesTabs } from "../spaces/spaces.js";
import { icon } from "../ui/icons.js";
import { blackboardTabs, stateTabs } from "./blackboard.js";
import { cacheTabs } from "./cache.js";
import { episodesTabs } from "./episodes.js";
import { factsTabs } from "./facts.js";
import { flowTabs } from "./flow.js";
import { knowledgeTabs, proceduresTabs, reflectionsTabs } from "./lessons.js";
import { planTabs } from "./plan.js";
import { streamTabs } from "./stream.js";
import { tasksTabs } from "./tasks.js";
import { workspaceTabs } from "./workspace.js";

/** @import {Path} from "../core/route.js" */
/** @import {Icon} from "../ui/icons.js" */
/** @import {Tab} from "../ui/layout.js" */

/** @typedef {{icon: Icon, hue: number, tabs: (path: Path) => Tab[], hasContext: boolean}} Kind */

/** @type {(icon: Icon, hue: number, tabs: Kind["tabs"], hasContext?: boolean) => Kind} */
const kind = (icon, hue, tabs, hasContext = true) => ({ icon, hue, tabs, hasContext });

const KINDS = new Map([
  ["blackboard", kind("board", 165, blackboardTabs)],
  ["cache", kind("bolt", 70, cacheTabs)],
  ["episodes", kind("chat", 240, episodesTabs)],
  ["facts", kind("bulb", 55, factsTabs)],
  ["flow", kind("flow", 200, flowTabs)],
  ["knowledge", kind("book", 25, knowledgeTabs)],
  ["plan", kind("list", 140, planTabs)],
  ["procedures", kind("shield", 180, proceduresTabs)],
  ["reflections", kind("spark", 320, reflectionsTabs)],
  ["spaces", kind("people", 280, spacesTabs, false)],
  ["state", kind("braces", 300, stateTabs)],
  ["stream", kind("wave", 350, streamTabs)],
  ["tasks", kind("columns", 280, tasksTabs)],
  ["workspace", kind("file", 220, workspaceTabs)],
]);

/** The block that a path ends in, if it does. @param {Path} path */
export function blockOf(path) {
  const last = path.at(-1);
  return typeof last === "object" ? last : undefined;
}

/** A path as far as its first block. What is below that is the block's own business. @param {Path} path */
export function placeOf(path) {
  const block = path.findIndex((segment) => typeof segment !== "string");
  return block < 0 ? path : path.slice(0, block + 1);
}

/** @type {(ns: Path, note: string) => import("../core/dom.js").Tag} */
export function placeTile(ns, note) {
  const name = h("strong", { class: "clip" }, segmentName(ns[ns.length - 1]));
  const text = div("grow", name, span("hint clip", note));
  return h("a", { class: "tile", href: href("data", { ns }) }, div("emblem", placeIcon(ns)), text);
}

/** Undefined for a namespace, and for a block of the user's own. @param {Path} path */
export const kindOf = (path) => KINDS.get(blockOf(path)?.kind ?? "");

/** @param {Path} path */
export function placeIcon(path) {
  if (!blockOf(path)) return h("span", { class: "mark" }, icon("folder"));
  const { icon: name = "block", hue = 265 } = kindOf(path) ?? {};
  return h("span", { class: "mark tinted", style: { "--hue": hue } }, icon(name));
}
