/** A workspace's files, with each version's content and diff. */

import { send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { bytes, counted } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { download, iconButton, segmented, select } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { empty, loaded, stateBadge, toolbar, when, who } from "../ui/layout.js";
import { growing, list } from "../ui/table.js";
import { read } from "./reads.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Path} from "../core/route.js" */

/**
 * @typedef {{path: string, size: number, version: number, final: boolean}} File
 * @typedef {{version: number, action: string, size: number, deleted: boolean, author: string | null, at: string}} Version
 */

const PIECE = 4 * 2 ** 20;

/** @param {Path} path */
export const workspaceTabs = (path) => [{ id: "files", label: "Files", draw: () => files(path) }];

/** @param {Path} path */
function files(path) {
  const { limit, more } = growing("files");
  const usage = read(path, "usage").data;
  return loaded(read(path, "list", { recursive: true, limit }, true), (listed) => {
    /** @type {File[]} */
    const all = listed.files;
    const chosen = param("file") || all[0]?.path;
    if (!chosen)
      return empty(
        "file",
        "No files",
        "Files appear here with every version.",
        'Workspace(thread).write("notes.md", "# Notes")',
      );
    const rows = {
      key: (/** @type {File} */ file) => file.path,
      version: (/** @type {File} */ file) => file.version,
      open: (/** @type {File} */ file) => adjust({ file: file.path, version: null }),
      chosen,
    };
    const index = list("index", all, rows, (file) => {
      const cut = file.path.lastIndexOf("/");
      return [
        div(
          "line",
          icon("file"),
          h("strong", { class: "clip grow" }, file.path.slice(cut + 1)),
          file.final && stateBadge("final"),
        ),
        div(
          "line",
          span("hint clip grow", file.path.slice(0, cut)),
          span("hint", bytes(file.size)),
        ),
      ];
    });
    const total = usage && div("none", `${counted(usage.files, "file")}, ${bytes(usage.bytes)}`);
    const versions = loaded(read(path, "history", { path: chosen }), (all) =>
      opened(path, chosen, all),
    );
    return [div("side", index, more(listed.cursor), total), div("column", versions)];
  });
}

/** @type {(path: Path, file: string, versions: Version[]) => Child} */
function opened(path, file, versions) {
  const shown = versions.find((each) => each.version === +param("version")) ?? versions[0];
  if (!shown) return div("none", "This file is gone.");
  const { version } = shown;
  const { limit, more } = growing(`lines ${file}`);
  const diffing = shown.deleted || param("show") === "diff";
  const result = diffing
    ? read(path, "diff", { path: file, new: version }, true)
    : read(path, "read_lines", { path: file, version, limit: limit * 5 }, true);
  /** @type {[string, string][]} */
  const options = versions.map((each, at) => [
    at ? `${each.version}` : "",
    `v${each.version} · ${each.action}`,
  ]);
  /** @param {{lines: string[], more: boolean}} text */
  const content = (text) => [
    text.lines.map((line, at) => row("", "", at + 1, line)),
    more(text.more),
  ];
  return [
    toolbar(
      h("code", { class: "clip grow" }, file),
      who(shown.author),
      when(shown.at),
      select("Version", options, shown === versions[0] ? "" : `${version}`, (version) =>
        adjust({ version }),
      ),
      segmented("show", "Show", [
        ["", "Content"],
        ["diff", "Changes"],
      ]),
      iconButton("download", "Download", () => save(path, file, shown), {
        disabled: shown.deleted,
      }),
    ),
    result.error
      ? empty("file", "This cannot be shown as text", result.error.message)
      : loaded(result, (data) => div("scroll listing", diffing ? diff(data) : content(data))),
  ];
}

/** @param {string} unified */
function diff(unified) {
  if (!unified) return div("none", "The content did not change.");
  let [before, after] = [0, 0];
  const lines = unified.replace(/\n$/, "").split("\n");
  return lines.slice(unified.startsWith("---") ? 2 : 0).map((line) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [+hunk[1], +hunk[2]];
    if (line[0] === "+") return row("added", "", after++, line.slice(1));
    if (line[0] === "-") return row("removed", before++, "", line.slice(1));
    return line[0] === " " ? row("", before++, after++, line.slice(1)) : row("hunk", "", "", line);
  });
}

/** @type {(look: string, before: Child, after: Child, text: string) => Child} */
const row = (look, before, after, text) =>
  div(look, span("", before), span("", after), h("code", null, text));

/** @type {(namespace: Path, path: string, version: Version) => Promise<void>} */
async function save(namespace, path, { version, size }) {
  const pieces = [];
  for (let start = 0; start < size; start += PIECE) {
    const args = { path, version, start, length: PIECE };
    const base64 = await send("devtools.inspect", { namespace, read: "read_bytes", args });
    pieces.push(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  }
  download(new Blob(pieces), path.slice(path.lastIndexOf("/") + 1));
}
