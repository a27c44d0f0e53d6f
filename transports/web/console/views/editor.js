/**
 * One document, as JSON to edit. Untouched, it follows the store. Once it is edited it holds the
 * version that the edit began from, and no other version is overwritten unless the user says so.
 */

import { live, send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { bytes, counted, pathName } from "../core/format.js";
import { adjust, param, pathParam } from "../core/route.js";
import { redrawNow } from "../core/screen.js";
import { fetchBlob } from "../core/session.js";
import { button, download, field } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { coloured, jsonInput } from "../ui/json.js";
import { countdown, details, drawer, loaded, notice, when } from "../ui/layout.js";
import { toast } from "../ui/toasts.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Path} from "../core/route.js" */

/**
 * @typedef {object} Opened
 * @property {{value: string, version: number, created: number, updated: number, _expiresAt: number | null, blobs?: {id: string, size: number}[]}} doc
 * @property {string[]} texts
 * @property {number} vectors
 *
 * @typedef {{version: number, key: string, json: string, ttl: string, text?: string, problem?: string, saving?: boolean}} Draft
 */

/** @type {Map<string, Draft>} They outlast their drawers, so that a stray click loses nothing. */
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

const SECONDS = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };

/** @type {(namespace: Path, key: string) => void} */
export const openDocument = (namespace, key) => adjust({ doc: `:${key}`, in: namespace });

export const openedDocument = () => [pathParam("in"), param("doc").slice(1)];

/** The drawer that the address asks for. A new document goes in `home`. @type {(home: Path) => Child} */
export function editor(home) {
  if (!param("doc")) return null;
  if (param("doc") === "new") return drawer("doc", "New document", form(home, null, null));
  const [namespace, key] = [pathParam("in"), param("doc").slice(1)];
  const opened = live("devtools.document", { namespace, key });
  return drawer(
    "doc",
    key,
    loaded(opened, (data) => form(namespace, key, data)),
  );
}

/** @type {(namespace: Path, key: string | null, opened: Opened | null) => Child} */
function form(namespace, key, opened) {
  const id = JSON.stringify([namespace, key]);
  const [version, dirty] = [opened?.doc.version ?? 0, drafts.has(id)];
  const draft = drafts.get(id) ?? {
    version,
    key: key ?? "",
    json: opened?.doc.value ?? "{}",
    ttl: "",
  };
  const conflict = draft.version !== version && !draft.saving;
  if (key !== null && !opened && !dirty)
    return div("body", notice("warn", "This document is gone."));

  /** @param {Partial<Draft>} changes */
  const change = (changes) => (
    drafts.set(id, { ...(drafts.get(id) ?? draft), ...changes }),
    redrawNow()
  );
  const discard = () => (drafts.delete(id), redrawNow());
  /** @param {keyof Draft} name */
  const editing = (name) => ({
    oninput: (/** @type {any} */ event) => change({ [name]: event.target.value, problem: "" }),
    readonly: draft.saving,
  });

  /** @param {number} if_version */
  async function save(if_version) {
    if (draft.saving) return;
    change({ saving: true });
    try {
      const { json, text } = draft;
      await send("devtools.save", {
        namespace,
        key: draft.key,
        json,
        text,
        if_version,
        ...life(draft.ttl),
      });
      discard();
      toast("Saved");
      if (key === null) openDocument(namespace, draft.key);
    } catch (error) {
      change({ saving: false, problem: /** @type {Error} */ (error).message });
    }
  }

  const remove = () =>
    ask({
      title: "Delete this document?",
      about: [h("code", null, key), " cannot be brought back."],
      verb: "Delete",
      danger: true,
      async run() {
        await send("store.delete", { namespace, key, if_version: version });
        drafts.delete(id);
        adjust({ doc: null });
      },
    });

  const texts = opened?.texts ?? [];
  const body = div(
    "body",
    conflict &&
      notice(
        "warn",
        h(
          "strong",
          null,
          `Someone ${opened ? "changed" : "deleted"} this document while you were editing.`,
        ),
        opened && h("pre", { class: "json theirs" }, coloured(opened.doc.value)),
        div(
          "actions",
          button("Discard mine", discard),
          button("Save mine anyway", () => save(version)),
        ),
      ),
    namespace.some((segment) => typeof segment !== "string") &&
      span("hint", "This is a block's own document. Editing it goes around the block's checks."),
    key === null &&
      field("Key", h("input", { required: true, value: draft.key, ...editing("key") })),
    jsonInput(draft.json, { "aria-label": "Value", ...editing("json") }),
    draft.problem && !conflict && notice("bad", draft.problem),
    field(
      "Searched by",
      h("textarea", {
        rows: 2,
        value: draft.text ?? texts.join("\n"),
        disabled: texts.length > 1,
        ...editing("text"),
      }),
      opened?.vectors
        ? `With ${counted(opened.vectors, "vector")}.`
        : "The text that a search matches.",
    ),
    field(
      "Expires in",
      h("input", {
        value: draft.ttl,
        placeholder: opened?.doc._expiresAt ? "as it is" : "never",
        ...editing("ttl"),
      }),
      "Such as 90s, 15m, 2h, 7d, or never.",
    ),
    facts(namespace, opened),
  );
  const saving = { look: "primary", "data-saves": true, disabled: conflict || !dirty };
  const footer = h(
    "footer",
    null,
    opened && button("Delete", remove, { icon: "trash", look: "quiet" }),
    span("grow"),
    dirty && button("Discard", discard),
    button("Save", () => save(draft.version), saving),
  );
  return [body, footer];
}

/** @type {(namespace: Path, opened: Opened | null) => Child} */
function facts(namespace, opened) {
  const doc = opened?.doc;
  const blobs = doc?.blobs?.map(({ id, size }) => {
    const save = async () => download(await fetchBlob(namespace, id), id.slice(0, 16));
    return button(`${id.slice(0, 8)} · ${bytes(size)}`, save, { icon: "download" });
  });
  return details({
    Namespace: pathName(namespace),
    Version: doc?.version,
    Created: doc && when(doc.created),
    Updated: doc && when(doc.updated),
    Expires: doc && countdown(doc._expiresAt),
    Blobs: blobs,
  });
}

/** @param {string} typed */
function life(typed) {
  const text = typed.trim().toLowerCase();
  if (!text || text === "never") return { forever: !!text };
  const [, number, unit] = /^(\d+(?:\.\d+)?) *([smhd]?)$/.exec(text) ?? [];
  if (!number) throw new Error(`“${typed}” is not a time such as 90s, 15m, 2h, 7d, or never.`);
  return { ttl: +number * SECONDS[/** @type {keyof typeof SECONDS} */ (unit)] };
}
