/** The namespace tree. Only the branches that are open are read. */

import { placeIcon } from "../blocks/kinds.js";
import { paced } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { segmentName, short, whole } from "../core/format.js";
import { href, pathParam, view } from "../core/route.js";
import { hold, redrawNow } from "../core/screen.js";
import { icon } from "../ui/icons.js";
import { step } from "../ui/table.js";

/** @import {Tag} from "../core/dom.js" */
/** @import {Path, Segment} from "../core/route.js" */

/**
 * @typedef {{segment: Segment, documents: number | null, children: number}} Node
 * @typedef {{path: Path, nodes: Node[], more: number}} Branch
 */

const AT_FIRST = 50;
const id = JSON.stringify;

/** How many children each open path shows. */
const open = new Map([["[]", AT_FIRST]]);

export function tree() {
  const chosen = view() === "data" ? pathParam() : [];
  hold(`reveal ${id(chosen)}`, () => reveal(chosen));
  const asked = [...open].map(([path, most]) => [JSON.parse(path), most]);
  /** @type {import("../core/data.js").Result<Branch[]>} */
  const { data: answer, error } = paced("devtools.tree", { open: asked }, "tree");
  if (error) return div("tree none", error.message);
  const branches = new Map(answer?.map((branch) => [id(branch.path), branch]));

  /** @type {(path: Path) => Tag[]} */
  function below(path) {
    const branch = open.has(id(path)) && branches.get(id(path));
    if (!branch) return [];
    const items = branch.nodes.flatMap((node) => {
      const inner = [...path, node.segment];
      return [item(inner, node, id(inner) === id(chosen)), ...below(inner)];
    });
    return branch.more ? [...items, rest(path, branch.more)] : items;
  }

  const items = below([]);
  if (!items.length) return div("tree none", answer && "None yet.");
  (items.find((each) => each.props["aria-selected"]) ?? items[0]).props.tabindex = 0;
  return h("div", { class: "tree", role: "tree", "aria-label": "Namespaces" }, items);
}

/** @type {(path: Path, node: Node, chosen: boolean) => Tag} */
function item(path, { segment, documents, children }, chosen) {
  const expanded = open.has(id(path));
  if (chosen) hold(`shown ${id(path)}`, () => queueMicrotask(showChosen));

  /** @param {Event} event */
  function flip(event) {
    event.preventDefault();
    event.stopPropagation();
    if (!open.delete(id(path))) open.set(id(path), AT_FIRST);
    redrawNow();
  }

  /** @param {any} event */
  function onkeydown(event) {
    const [right, left] = [event.key === "ArrowRight", event.key === "ArrowLeft"];
    if (children && (expanded ? left : right)) return flip(event);
    let next = right && children ? event.target.nextElementSibling : null;
    if (left) next = event.target;
    while (left && next && +next.ariaLevel >= path.length) next = next.previousElementSibling;
    return next ? next.focus() : step(event);
  }

  const props = {
    ...common(path),
    href: href("data", { ns: path }),
    "aria-selected": chosen,
    "aria-expanded": children ? expanded : null,
    onkeydown,
  };
  return h(
    "a",
    props,
    h("span", { class: "twisty", onclick: children ? flip : null }, !!children && icon("next")),
    placeIcon(path),
    span("clip grow", segmentName(segment)),
    !!documents && h("span", { class: "tally", flash: documents }, short(documents)),
  );
}

/** @type {(path: Path, more: number) => Tag} */
function rest(path, more) {
  function onclick() {
    open.set(id(path), Math.min((open.get(id(path)) ?? AT_FIRST) * 4, 10_000));
    redrawNow();
  }
  const props = { ...common([...path, ""]), onclick, onkeydown: step };
  return h("a", props, span("twisty"), span("muted", `${whole(more)} more…`));
}

/** @param {Path} path */
function common(path) {
  const level = { "aria-level": path.length, style: { "--level": path.length - 1 } };
  return { key: id(path), role: "treeitem", tabindex: -1, ...level };
}

function showChosen() {
  document.querySelector('.tree [aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
}

/** @param {Path} path */
function reveal(path) {
  path.forEach((_, at) => {
    const inner = id(path.slice(0, at + 1));
    if (!open.has(inner)) open.set(inner, AT_FIRST);
  });
}
