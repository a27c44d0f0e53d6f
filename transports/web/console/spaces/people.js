/** A tenant's users and agents. */

import { stringify } from "../../src/index.js";
import { live, send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { coloured } from "../ui/json.js";
import { badge, card, loaded, scroll, who } from "../ui/layout.js";
import { growing, list } from "../ui/table.js";
import { confirmErasure } from "./erasure.js";

/** @import {Child} from "../core/dom.js" */

/** @param {string} tenant */
export function people(tenant) {
  const principal = { tenant };
  /** @param {string} user */
  const erase = (user) =>
    confirmErasure("Erase the user", user, (dry_run) =>
      send("spaces.erase_user", { principal, user, dry_run }),
    );
  const choose = () =>
    ask({
      title: "Erase a user",
      about: "You are shown what would go before anything does.",
      fields: [{ name: "user", label: "User" }],
      verb: "Continue",
      run: ({ user }) => erase(user),
    });

  /** @type {(part: string, none: string, draw: (item: any) => Child) => Child} */
  function directory(part, none, draw) {
    const { limit, more } = growing(part);
    return loaded(
      live(`spaces.${part}.list`, { principal, limit }, `${part} ${tenant}`),
      ({ items, cursor }) =>
        items.length
          ? [
              list("", items, { key: (item) => item.id ?? item.name, version: () => 1 }, draw),
              more(cursor),
            ]
          : div("none", none),
    );
  }

  const users = directory(
    "users",
    "No user has a profile. One without a profile can be erased by name.",
    ({ id, data }) => [
      who(id),
      h("code", { class: "clip grow" }, coloured(stringify(data).slice(0, 200))),
      button("Erase", () => erase(id), { look: "quiet" }),
    ],
  );
  const agents = directory(
    "participants",
    "No agent has registered itself.",
    ({ name, kind, description }) => [who(name), span("muted clip grow", description), badge(kind)],
  );
  return scroll(
    card("Users", button("Erase a user", choose, { icon: "trash" }), users),
    card("Agents", null, agents),
  );
}
