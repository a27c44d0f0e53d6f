/** The notes that a reader sees in a space: searching, adding, editing and forgetting them. */

import { Conflict } from "../../src/index.js";
import { live, send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { percent } from "../core/format.js";
import { param } from "../core/route.js";
import { button, iconButton, queryBox } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { valueView } from "../ui/json.js";
import {
  badge,
  countdown,
  empty,
  loaded,
  meter,
  notice,
  scroll,
  toolbar,
  when,
  who,
} from "../ui/layout.js";
import { growing, list } from "../ui/table.js";

/** @import {Field} from "../ui/dialog.js" */
/** @import {SpaceInfo} from "./space.js" */

/**
 * @typedef {{principal: import("./audiences.js").Reader, space: string}} Reading
 * @typedef {{id: string, content: string, title: string | null, tags: string[], facet: string | null, visibility: string, user: string | null, agent: string | null, revision: number, updated_at: string, expires_at: string | null, message: object | null, turn: string | null, strength: number, score: number | null}} Note
 */

/** @type {(reading: Reading, info: SpaceInfo) => import("../core/dom.js").Tag} */
export function notes(reading, info) {
  const query = param("q").trim();
  const { limit, more } = growing("notes");
  const slot = JSON.stringify([reading, !query]);
  const found = query
    ? live("space.search", { ...reading, query, limit: 20 }, slot)
    : live("space.list", { ...reading, limit }, slot);

  /** @param {Note} note */
  function draw(note) {
    const forget = () =>
      ask({
        title: "Forget this note?",
        about: valueView(note.content),
        verb: "Forget",
        danger: true,
        run: () => send("space.forget", { ...reading, id: note.id }),
      });
    return [
      div(
        "grow stack tight",
        note.title && h("h3", { class: "prose" }, note.title),
        valueView(note.content),
        div(
          "legend",
          who(note.agent),
          who(note.user),
          note.visibility !== "space" && badge(note.visibility, "busy"),
          [note.facet, ...note.tags].map((tag) => tag && badge(tag)),
          note.revision > 1 && span("hint", `revision ${note.revision}`),
          when(note.updated_at),
          countdown(note.expires_at),
          info.decay && [meter(note.strength, "Strength"), span("hint", percent(note.strength))],
          note.score !== null && badge(`score ${note.score.toFixed(2)}`, "busy"),
        ),
      ),
      !note.message && !note.turn && iconButton("edit", "Edit", () => edit(reading, note)),
      iconButton("trash", "Forget", forget),
    ];
  }

  /** @param {Note[] | {items: Note[], cursor: string | null}} result */
  function shown(result) {
    const { items, cursor } = Array.isArray(result) ? { items: result, cursor: null } : result;
    if (!items.length)
      return empty(
        "book",
        query ? "No note matches" : "No notes for this reader",
        "A user's notes and an agent's private ones are seen only as that reader.",
      );
    return scroll(
      list("card notes", items, { key: (note) => note.id, version: (note) => note.revision }, draw),
      more(cursor),
    );
  }

  const adder = button("New note", () => add(reading), {
    icon: "plus",
    look: "primary",
    "data-creates": true,
  });
  const finder = queryBox("q", "Search notes", { icon: "search", main: true });
  return div("column", toolbar(finder, info.kind !== "evolution" && adder), loaded(found, shown));
}

/** @type {(note?: Note) => Field[]} */
const fields = (note) => [
  { name: "title", label: "Title", initial: note?.title ?? "", optional: !note?.title },
  { name: "content", label: "Note", initial: note?.content, long: true },
];

/** @param {Reading} reading */
function add(reading) {
  const { user, agent } = reading.principal;
  const visibility = agent ? "private" : user ? "user" : "space";
  const about = `It is for ${[user, agent].filter(Boolean).join(" with ") || "everyone in the space"}.`;
  /** @param {Record<string, string>} answers */
  const run = ({ title, content }) =>
    send("space.add", { ...reading, visibility, content, title: title || null });
  ask({ title: "New note", about, fields: fields(), verb: "Add", run });
}

/** @type {(reading: Reading, note: Note) => void} */
function edit(reading, note) {
  const address = { ...reading, id: note.id };
  let seen = note;
  ask({
    title: "Edit note",
    about: () =>
      seen !== note && notice("warn", h("strong", null, "It now reads:"), valueView(seen.content)),
    fields: fields(note),
    verb: "Save",
    async run({ title, content }) {
      try {
        await send("space.update", {
          ...address,
          content,
          title: title || null,
          if_revision: seen.revision,
        });
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
        seen = (await send("space.get", address)) ?? seen;
        throw new Error(
          "Someone changed this note while you were editing. Save again to replace theirs.",
        );
      }
    },
  });
}
