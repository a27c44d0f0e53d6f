/** The change feed as a timeline, the newest first. */

import { placeIcon, placeOf } from "../blocks/kinds.js";
import { repeat } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { clock, now, pathName } from "../core/format.js";
import { href, param } from "../core/route.js";
import { hold, local, redraw } from "../core/screen.js";
import { client } from "../core/session.js";
import { button, queryBox, segmented } from "../ui/controls.js";
import { coloured } from "../ui/json.js";
import { badge, empty, loaded, page, stateBadge, toolbar } from "../ui/layout.js";
import { list } from "../ui/table.js";
import { editor, openDocument } from "./editor.js";

/** @import {Path} from "../core/route.js" */

/**
 * @typedef {object} Entry
 * @property {{position: string, kind: string, key: string | null, namespace: Path}} change
 * @property {number | null} at
 * @property {string | null} value
 * @property {number} [times] How many like changes in a row it stands for.
 * @property {boolean} [gap] Earlier changes came too fast to be shown.
 */

const KEPT = 300;

export const changesPage = () => page("Changes", null, div("pane", timeline([])));

/** @type {(namespace: Path) => import("../core/data.js").Result<Entry[]>} */
export function feed(namespace) {
  function follow() {
    const own = { data: /** @type {Entry[] | undefined} */ (undefined), stop: () => {} };
    /** @type {string | undefined} */
    let since;
    own.stop = repeat(async () => {
      const news = await client.call("devtools.changes", { namespace, since }).catch(() => null);
      if (!news) return;
      // The log keeps no times. A change that is seen as it happens takes that of the next one.
      let next = now();
      /** @type {Entry[]} */
      const fresh = news.entries.map((/** @type {Entry} */ entry) => ({
        ...entry,
        at: since ? (next = entry.at ?? next) : entry.at,
      }));
      if (since && news.gap && fresh.length) fresh[fresh.length - 1].gap = true;
      // What has been erased must leave the screen too.
      const kept = fresh.some(({ change }) => change.kind === "reset") ? [] : (own.data ?? []);
      own.data = [...fresh, ...kept].slice(0, KEPT);
      since = news.position;
      redraw();
    });
    return own;
  }
  return hold(`feed ${JSON.stringify(namespace)}`, follow, (own) => own.stop());
}

/** @param {Path} namespace */
export function timeline(namespace) {
  const news = feed(namespace);
  const [frozen, freeze] = local("frozen", /** @type {Entry[] | undefined} */ (undefined));
  const [match, kind] = [param("q").toLowerCase(), param("kind")];
  /** @param {Entry} entry */
  const wanted = ({ change }) =>
    (!kind || change.kind === kind) &&
    `${pathName(change.namespace)} ${change.key}`.toLowerCase().includes(match);

  /** @param {Entry[]} entries */
  function draw(entries) {
    const shown = folded((frozen ?? entries).filter(wanted));
    if (shown.length) return div("scroll", changeList(namespace, shown, true));
    const about = "Writes, deletions and expiries appear here as they happen, from any process.";
    return empty("clock", entries.length ? "No recent change matches" : "No changes yet", about);
  }

  const pause = () => freeze(frozen ? undefined : news.data);
  return [
    div(
      "column",
      toolbar(
        queryBox("q", "Filter", { icon: "filter", hint: "Filter by namespace or key", main: true }),
        segmented("kind", "Kind", [
          ["", "All"],
          ["set", "Set"],
          ["delete", "Deleted"],
          ["expire", "Expired"],
        ]),
        button(frozen ? "Resume" : "Pause", pause, { icon: frozen ? "play" : "pause" }),
      ),
      loaded(news, draw),
    ),
    editor(namespace),
  ];
}

/** A run of like changes to one document as its last, so that a counter hides nothing. @param {Entry[]} entries */
export function folded(entries) {
  const what = (/** @type {Entry} */ { change }) =>
    JSON.stringify([change.kind, change.namespace, change.key]);
  /** @type {Entry[]} */
  const runs = [];
  for (const entry of entries) {
    const last = runs.at(-1);
    if (!last || last.gap || what(last) !== what(entry)) runs.push({ ...entry });
    else Object.assign(last, { times: (last.times ?? 1) + 1, gap: entry.gap });
  }
  return runs;
}

/** @type {(namespace: Path, entries: Entry[], opens: boolean) => import("../core/dom.js").Tag} */
export function changeList(namespace, entries, opens) {
  const home = (/** @type {Entry} */ entry) => [...namespace, ...entry.change.namespace];
  const open = (/** @type {Entry} */ entry) =>
    entry.change.key && openDocument(home(entry), entry.change.key);
  const rows = { key: (/** @type {Entry} */ entry) => entry.change.position, version: () => 1 };
  return list("timeline", entries, { ...rows, open: opens ? open : undefined }, (entry) => {
    const { change, at, value, gap, times } = entry;
    const ns = placeOf(home(entry));
    const place = { class: "place", href: href("data", { ns }), tabindex: -1 };
    return [
      h("time", { class: "muted" }, at ? clock(at) : "earlier"),
      span("kind", stateBadge(change.kind)),
      change.key === null
        ? span("muted", "Changes here were erased, or are older than the log.")
        : [
            h("a", place, placeIcon(ns), span("clip", pathName(ns))),
            h("code", { class: "clip key" }, change.key),
            h(
              "code",
              { class: "clip grow value" },
              value ? coloured(value) : change.kind === "set" && "(changed since)",
            ),
          ],
      times && badge(`${times} times`),
      gap && div("gap", "More changes came than can be shown"),
    ];
  });
}
