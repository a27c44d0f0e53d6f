/** A namespace's documents, a page at a time. */

import { placeTile } from "../blocks/kinds.js";
import { live, paced } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { counted, pathName, whole } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { local } from "../core/screen.js";
import { button, iconButton, queryBox, toggle } from "../ui/controls.js";
import { cell } from "../ui/json.js";
import { countdown, empty, loaded, scroll, toolbar, when } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { editor, openDocument, openedDocument } from "./editor.js";

/** @import {Path} from "../core/route.js" */
/** @import {Column} from "../ui/table.js" */

/**
 * @typedef {object} Row A document's envelope. Each field of `value` is the start of its JSON.
 * @property {string} key
 * @property {number} version
 * @property {number} updated
 * @property {number | null} _expiresAt
 * @property {Record<string, string>} value
 * @property {Path} [namespace]
 */

const [PAGE, COLUMNS] = [100, 12];

/** @type {(namespace: Path, deepAtFirst: boolean) => import("../core/dom.js").Child} */
export function documents(namespace, deepAtFirst) {
  const deep = param("deep", deepAtFirst ? "yes" : "no") === "yes";
  const query = { namespace, prefix: param("prefix"), where: param("where"), deep };
  const order = param("order") || null;
  const slot = JSON.stringify(namespace);
  const [cursors, setCursors] = local(JSON.stringify([query, order]), /** @type {string[]} */ ([]));
  const paging = { order_by: order, cursor: cursors.at(-1), limit: PAGE };
  const page = live("devtools.rows", { ...query, ...paging }, `rows ${slot}`);
  const total = paced("devtools.count", query);
  const create = () => adjust({ doc: "new" });

  /** @param {Row[]} rows */
  function grid(rows) {
    if (rows.length) {
      const shown = table("Documents", rows, columns(rows), {
        key: (row) => JSON.stringify([[...namespace, ...(row.namespace ?? [])], row.key]),
        version: (row) => row.version,
        open: (row) => openDocument([...namespace, ...(row.namespace ?? [])], row.key),
        chosen: JSON.stringify(openedDocument()),
      });
      shown.props.key = `page ${cursors.length}`; // another page starts at its top
      return shown;
    }
    if (query.prefix || query.where || cursors.length) {
      const hint =
        "Conditions are typed: the number 1 is not the text “1”. A match would appear at once.";
      return empty("filter", "No document matches", hint);
    }
    const [branch] = paced("devtools.tree", { namespace }).data ?? [];
    if (!branch) return null;
    if (branch.nodes.length) {
      const tiles = branch.nodes.map((/** @type {import("../shell/tree.js").Node} */ node) =>
        placeTile([...namespace, node.segment], summary(node)),
      );
      const note = span("muted", "It has no documents of its own. These are in it:");
      return scroll(
        note,
        div("tiles", tiles),
        branch.more > 0 && span("muted", `And ${whole(branch.more)} more.`),
      );
    }
    const handle = namespace.length
      ? `.namespace(${slot.slice(1, -1).replaceAll('","', '", "')})`
      : "";
    return empty(
      "table",
      "No documents here",
      "Write one from your program, and it appears at once.",
      namespace.every((each) => typeof each === "string")
        ? `store${handle}.set("a", {"text": "hi"})`
        : "",
    );
  }

  const [first, shown] = [cursors.length * PAGE, page.data?.docs.length ?? 0];
  const pager = h(
    "footer",
    { class: "pager" },
    span("grow muted", total.data !== undefined && counted(total.data, "document")),
    shown > 0 && span("muted", `${whole(first + 1)}–${whole(first + shown)}`),
    iconButton("back", "Previous page", () => setCursors(cursors.slice(0, -1)), {
      disabled: !cursors.length,
    }),
    iconButton(
      "next",
      "Next page",
      () => page.stale || setCursors([...cursors, page.data.cursor]),
      {
        disabled: !page.data?.cursor,
      },
    ),
  );
  const hint = "Filter, such as  status = open and priority >= 2";
  return [
    div(
      "column",
      toolbar(
        queryBox("where", "Filter", { icon: "filter", hint, main: true, code: true }),
        queryBox("prefix", "Key prefix", { code: true }),
        toggle("Include below", deep, (on) => adjust({ deep: on ? "yes" : "no" })),
        button("New", create, { icon: "plus", look: "primary", "data-creates": true }),
      ),
      div(
        `column${page.stale ? " stale" : ""}`,
        loaded(page, ({ docs }) => grid(docs)),
      ),
      pager,
    ),
    editor(namespace),
  ];
}

/** @param {import("../shell/tree.js").Node} node */
function summary({ documents, children }) {
  if (documents === null) return "block";
  return [documents && counted(documents, "document"), children && `${whole(children)} inside`]
    .filter(Boolean)
    .join(", ");
}

/** @type {(rows: Row[]) => Column<Row>[]} */
function columns(rows) {
  /** @type {Map<string, number>} */
  const uses = new Map();
  for (const name of rows.flatMap((row) => Object.keys(row.value)))
    uses.set(name, (uses.get(name) ?? 0) + 1);
  const common = new Set(
    [...uses]
      .sort((a, b) => b[1] - a[1])
      .slice(0, COLUMNS)
      .map(([name]) => name),
  );
  /** @type {Column<Row>[]} */
  const found = [{ ...sortable("key", "$key"), look: "key", cell: (row) => row.key }];
  if (rows.some((row) => row.namespace))
    found.push({
      title: "namespace",
      cell: (row) => row.namespace && span("muted", pathName(row.namespace)),
    });
  for (const name of [...uses.keys()].filter((name) => common.has(name))) {
    const own = (/** @type {Row} */ row) => Object.hasOwn(row.value, name) && cell(row.value[name]);
    // A dot or a dollar would make the name mean something else to `order_by`.
    found.push({
      ...(/^[^-$.][^.]*$/.test(name) ? sortable(name, name) : { title: name }),
      cell: own,
    });
  }
  if (rows.some((row) => row._expiresAt))
    found.push({ title: "expires", cell: (row) => countdown(row._expiresAt) });
  return [
    ...found,
    { ...sortable("updated", "$updated_at"), look: "number", cell: (row) => when(row.updated) },
  ];
}

/** @type {(title: string, field: string) => Pick<Column<Row>, "title" | "sorted">} */
function sortable(title, field) {
  const order = param("order", "$key");
  const next = order === field ? `-${field}` : order === `-${field}` ? null : field;
  return {
    title: h("button", { onclick: () => adjust({ order: next }) }, title),
    sorted: order === field ? "ascending" : order === `-${field}` ? "descending" : undefined,
  };
}
