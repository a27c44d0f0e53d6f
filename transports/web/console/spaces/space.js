/** One space: its notes, its agents, its context and its settings. */

import { live, paced, send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { bytes, day, duration, whole } from "../core/format.js";
import { go, here, href } from "../core/route.js";
import { button, select } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import {
  badge,
  card,
  details,
  empty,
  loaded,
  page,
  scroll,
  stateBadge,
  stats,
  tabs,
  who,
} from "../ui/layout.js";
import { list } from "../ui/table.js";
import { contextPreview } from "../views/context.js";
import { createForSpaces } from "../views/keys.js";
import { audiences, reader } from "./audiences.js";
import { confirmErasure } from "./erasure.js";
import { improvements } from "./improvements.js";
import { notes } from "./notes.js";

/**
 * @typedef {{principal: {tenant: string}, space: string}} Address
 * @typedef {{name: string, kind: string, label: string | null, owner: string | null, participants: Record<string, string>, limit: number | null, ttl: number | null, retention: string, decay: {rate: number} | null, state: string, reason: string | null, created_at: string}} SpaceInfo
 */

/** @type {[string, string][]} */
export const KINDS = [
  ["general", "General: notes of any kind"],
  ["wiki", "Wiki: notes that people edit"],
  ["index", "Index: notes that fade unless they are used"],
  ["session", "Session: conversations"],
  ["evolution", "Evolution: validated improvements"],
];

/** @type {[string, string][]} */
const MODES = [
  ["write", "Reads and writes"],
  ["read", "Reads"],
  ["none", "Is shut out"],
];

/** @type {(tenant: string, space: string) => import("../core/dom.js").Tag} */
export function spacePage(tenant, space) {
  const address = { principal: { tenant }, space };
  const found = live("space.info", address);
  const title = [
    h("a", { class: "clip", href: href("spaces", { tenant }) }, tenant),
    span("slash", "/"),
    span("clip", space),
  ];

  /** @param {SpaceInfo | null} info */
  function draw(info) {
    if (!info) return empty("people", "There is no such space", "It may have been deleted.");
    const reading = { principal: reader(tenant), space };
    const all = [
      { id: "notes", label: "Notes", draw: () => [audiences(tenant, space), notes(reading, info)] },
      ...(info.kind === "evolution"
        ? [
            {
              id: "improvements",
              label: "Improvements",
              draw: () => [audiences(tenant, space), improvements(reading)],
            },
          ]
        : []),
      {
        id: "context",
        label: "Context",
        draw: () => [audiences(tenant, space), contextPreview(reading)],
      },
      { id: "agents", label: "Agents", draw: () => agents(address, info) },
      { id: "settings", label: "Settings", draw: () => settings(address, info) },
    ];
    return tabs(all, (tab) => here({ tab, q: null }));
  }

  return page(
    title,
    found.data && [badge(found.data.kind), stateBadge(found.data.state)],
    loaded(found, draw),
  );
}

/** @type {(address: Address, info: SpaceInfo) => import("../core/dom.js").Tag} */
function agents(address, { participants }) {
  /** @type {(agent: string, mode: string) => Promise<unknown>} */
  const allow = (agent, mode) =>
    send("space.register", { ...address, participants: { [agent]: mode } });
  const attach = () =>
    ask({
      title: "Attach an agent",
      about: "The space is then among those that it searches.",
      fields: [
        { name: "agent", label: "Agent" },
        { name: "mode", label: "Access", options: MODES.slice(0, 2) },
      ],
      verb: "Attach",
      run: ({ agent, mode }) => allow(agent, mode),
    });
  const written = new Map(Object.entries(paced("space.contributions", address).data ?? {}));
  const rows = list(
    "",
    Object.entries(participants),
    { key: ([agent]) => agent, version: ([, mode]) => mode },
    ([agent, mode]) => [
      div("grow", who(agent)),
      span("hint", `wrote ${whole(written.get(agent) ?? 0)}`),
      select(`Access of ${agent}`, MODES, mode, (mode) => allow(agent, mode)),
    ],
  );
  const actions = [
    button("Make a key", () => createForSpaces(address.principal.tenant, address.space), {
      icon: "key",
    }),
    button("Attach an agent", attach, { icon: "plus", look: "primary", "data-creates": true }),
  ];
  return scroll(
    card("Agents", actions, rows.children.length ? rows : div("none", "No agent is attached.")),
  );
}

/** @type {(address: Address, info: SpaceInfo) => import("../core/dom.js").Tag} */
function settings(address, info) {
  const size = paced("space.stats", address).data;
  const archive = () =>
    ask({
      title: "Archive this space?",
      fields: [{ name: "reason", label: "Why" }],
      verb: "Archive",
      run: (why) => send("space.archive", { ...address, ...why }),
    });
  const remove = () =>
    confirmErasure("Delete the space", address.space, async (dry_run) => {
      const report = await send("space.delete", {
        ...address,
        reason: "deleted in the console",
        cascade: true,
        dry_run,
      });
      if (!dry_run) go(href("spaces", address.principal));
      return report;
    });
  const about = details({
    Kind: KINDS.find(([kind]) => kind === info.kind)?.[1],
    Label: info.label,
    Owner: who(info.owner),
    "Size limit": info.limit ? bytes(info.limit) : "None",
    "Notes expire": info.ttl ? `After ${duration(info.ttl * 1000)}` : "Never",
    "Old revisions": info.retention === "supersede" ? "Are kept" : "Are deleted",
    Decay: info.decay && `${info.decay.rate} an hour`,
    "Archived for": info.reason,
    Created: day(info.created_at),
  });
  const pause =
    info.state === "archived"
      ? button("Reactivate", () => send("space.reactivate", address))
      : button("Archive", archive);
  return scroll(
    stats(
      ["Notes", size && whole(size.notes)],
      ["Documents", size && whole(size.documents)],
      ["Size", size && bytes(size.bytes)],
    ),
    card("Settings", null, div("body", about)),
    h(
      "ul",
      { class: "list card" },
      h("li", null, span("grow", "An archived space is read-only."), pause),
      h(
        "li",
        null,
        span("grow", "Deleting erases the space from the store's files."),
        button("Delete space", remove, { look: "danger" }),
      ),
    ),
  );
}
