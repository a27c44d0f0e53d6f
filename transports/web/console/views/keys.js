/** The server's keys: listing, making and revoking them. */

import { live, send } from "../core/data.js";
import { div, h } from "../core/dom.js";
import { pathName } from "../core/format.js";
import { param } from "../core/route.js";
import { button } from "../ui/controls.js";
import { ask, dismiss, show } from "../ui/dialog.js";
import { badge, empty, loaded, page, stateBadge } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toasts.js";

/** @import {Field} from "../ui/dialog.js" */

/**
 * @typedef {object} Key
 * @property {string} id
 * @property {string} name
 * @property {import("../core/route.js").Path[]} namespaces
 * @property {string[]} functions
 * @property {boolean} read_only
 * @property {boolean} admin
 * @property {{tenant: string, user: string | null, agent: string | null, application: string | null, permissions: string[], spaces: string[]} | null} acts_as
 */

/** @type {Field} */
const NAME = { name: "name", label: "Name" };

export function keysPage() {
  const actions = [
    button("Admin key", createAdmin, { icon: "plus" }),
    button("Space key", () => createForSpaces(param("tenant")), { icon: "plus" }),
    button("Key", createScoped, { icon: "plus", look: "primary", "data-creates": true }),
  ];
  return page("Keys", actions, loaded(live("devtools.keys"), draw));
}

/** @param {Key[]} keys */
function draw(keys) {
  if (!keys.length) {
    const about =
      "A key lets another process reach this server, and says how much of the store it may see.";
    const server = new URL("..", location.href).href.replace(/^http/, "ws").replace(/\/$/, "");
    return empty("key", "No keys yet", about, `store = crux.open("${server}", key="crux_…")`);
  }
  return table(
    "Keys",
    keys,
    [
      { title: "Name", cell: (key) => h("strong", null, key.name) },
      { title: "Id", look: "key", cell: (key) => key.id },
      { title: "May", cell: rights },
      {
        title: "Reaches",
        look: "main",
        cell: (key) =>
          div(
            "legend",
            reach(key).map((each) => badge(each)),
          ),
      },
      {
        title: "",
        look: "number",
        cell: (key) => button("Revoke", () => revoke(key), { look: "quiet" }),
      },
    ],
    { key: (key) => key.id, version: () => 1 },
  );
}

/** @param {Key} key */
function rights({ admin, acts_as, read_only }) {
  if (admin) return stateBadge("admin");
  return acts_as?.permissions.join(", ") ?? (read_only ? "read" : "read, write");
}

/** @param {Key} key */
function reach({ admin, namespaces, functions, acts_as }) {
  const { permissions, spaces = [], ...identity } = acts_as ?? {};
  return [
    ...(admin ? ["everything"] : namespaces.map(pathName)),
    ...functions.map((name) => `${name}()`),
    ...Object.entries(identity).flatMap(([role, name]) => (name ? `${role} ${name}` : [])),
    ...spaces.map((name) => `space ${name}`),
  ];
}

/** @param {Key} key */
function revoke({ id, name }) {
  const about = [
    h("strong", null, name),
    " stops working at once, and its connections are closed.",
  ];
  ask({
    title: "Revoke this key?",
    about,
    verb: "Revoke",
    danger: true,
    run: () => send("keys.revoke", { id }),
  });
}

function createScoped() {
  ask({
    title: "New key",
    fields: [
      NAME,
      {
        name: "namespaces",
        label: "Namespaces",
        optional: true,
        hint: "Such as user/kim, shared. Each comes with all below it.",
      },
      {
        name: "functions",
        label: "Functions",
        optional: true,
        hint: "Your app's, by name, or * for all.",
      },
      {
        name: "access",
        label: "Access",
        options: [
          ["read", "Read only"],
          ["write", "Read and write"],
        ],
      },
    ],
    verb: "Create",
    run: ({ name, namespaces, functions, access }) =>
      create({
        name,
        namespaces: items(namespaces).map((path) => path.split("/").map((part) => part.trim())),
        functions: items(functions),
        read_only: access === "read",
      }),
  });
}

/** @type {(tenant: string, space?: string) => void} */
export function createForSpaces(tenant, space = "") {
  const anyone = "* lets each call name one.";
  ask({
    title: "New space key",
    fields: [
      NAME,
      { name: "tenant", label: "Tenant", initial: tenant },
      { name: "agent", label: "Agent", optional: true },
      { name: "user", label: "User", optional: true, hint: anyone },
      {
        name: "spaces",
        label: "Spaces",
        initial: space,
        optional: true,
        hint: "Names, or * for all. With none, those that its agent is attached to.",
      },
      {
        name: "permissions",
        label: "Permissions",
        initial: "read, write",
        hint: "Of read, write, feedback, curate, share and admin.",
      },
    ],
    verb: "Create",
    run: ({ name, tenant, agent, user, spaces, permissions }) =>
      create({
        name,
        tenant,
        agent: agent || null,
        user: user || null,
        spaces: items(spaces),
        permissions: items(permissions),
      }),
  });
}

function createAdmin() {
  const about = "It may read and write everything, and make other keys.";
  ask({
    title: "New admin key",
    about,
    fields: [NAME],
    verb: "Create",
    run: ({ name }) => create({ name, admin: true }),
  });
}

/** @param {object} scope */
async function create(scope) {
  const [, secret] = await send("keys.create", scope);
  const copy = async () => (await navigator.clipboard.writeText(secret), toast("Copied"));
  show("Copy the key now", () => [
    div("about", "Only its hash is stored, so it cannot be shown again."),
    h("pre", { class: "sample secret" }, secret),
    div(
      "actions",
      button("Copy", copy, { icon: "copy" }),
      button("Done", dismiss, { look: "primary" }),
    ),
  ]);
}

/** @param {string} text */
const items = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
