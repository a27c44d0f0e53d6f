/** A tenant's spaces. The console acts as the tenant's operator, unless it is told to be a reader. */

import { live, paced, send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { go, href, param } from "../core/route.js";
import { button, select } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { badge, empty, loaded, page, scroll, stateBadge, tabs, who } from "../ui/layout.js";
import { growing } from "../ui/table.js";
import { people } from "./people.js";
import { rulesTab } from "./rules.js";
import { KINDS, spacePage } from "./space.js";

/** @import {SpaceInfo} from "./space.js" */

const EXAMPLE = `spaces = Spaces(store, Principal(tenant="acme", agent="planner"))
spaces["shop"].add("Refunds need two approvals")`;

export function spacesPage() {
  if (param("tenant") && param("space")) return spacePage(param("tenant"), param("space"));
  const tenants = paced("devtools.tenants");
  const tenant = param("tenant") || tenants.data?.[0];
  const creator = button("New space", () => create(tenant), {
    icon: "plus",
    look: "primary",
    "data-creates": true,
  });
  if (!tenant) return page("Spaces", creator, loaded(tenants, none));
  const options = [...new Set([...(tenants.data ?? []), tenant])].map(
    (name) => /** @type {[string, string]} */ ([name, name]),
  );
  const chooser = select("Tenant", options, tenant, (tenant) => go(href("spaces", { tenant })));
  const address = (/** @type {string} */ tab) => href("spaces", { tenant, tab });
  return page(
    "Spaces",
    [span("hint", "Tenant"), chooser, creator],
    tabs(tenantTabs(tenant), address),
  );
}

/** For the block that holds a tenant's spaces. @param {import("../core/route.js").Path} path */
export function spacesTabs([root, tenant, ...rest]) {
  return root === "tenant" && typeof tenant === "string" && rest.length === 1
    ? tenantTabs(tenant)
    : [];
}

/** @param {string} tenant */
function tenantTabs(tenant) {
  return [
    { id: "spaces", label: "Spaces", draw: () => all(tenant) },
    rulesTab(tenant),
    { id: "people", label: "Users and agents", draw: () => people(tenant) },
  ];
}

/** @param {string} tenant */
function all(tenant) {
  const { limit, more } = growing("spaces");
  /** @param {SpaceInfo} space */
  function tile({ name, kind, label, state, participants }) {
    const agents = Object.keys(participants).filter((agent) => participants[agent] !== "none");
    return h(
      "a",
      { key: name, flash: 1, class: "tile tall", href: href("spaces", { tenant, space: name }) },
      div(
        "line",
        div("emblem", icon(kind === "wiki" ? "book" : "people")),
        h("strong", { class: "clip grow" }, name),
        state !== "active" && stateBadge(state),
        label && badge(label),
        badge(kind),
      ),
      div(
        "legend",
        agents.length ? agents.slice(0, 6).map(who) : span("hint", "No agent is attached"),
      ),
    );
  }
  const found = live("spaces.list", { principal: { tenant }, limit }, `spaces ${tenant}`);
  return loaded(found, ({ items, cursor }) =>
    items.length ? scroll(div("tiles wide", items.map(tile)), more(cursor)) : none(),
  );
}

function none() {
  return empty(
    "people",
    "No spaces yet",
    "A space is memory that agents share, with a boundary around each user.",
    EXAMPLE,
  );
}

/** @param {string} [known] */
function create(known) {
  ask({
    title: "New space",
    fields: [
      { name: "space", label: "Name" },
      { name: "tenant", label: "Tenant", initial: known },
      { name: "kind", label: "Kind", options: KINDS },
    ],
    verb: "Create",
    async run({ space, tenant, kind }) {
      const address = { principal: { tenant }, space };
      if (await send("space.info", address))
        throw new Error("A space of that name exists already.");
      await send("space.register", { ...address, kind });
      go(href("spaces", { tenant, space }));
    },
  });
}
