/** Chooses whose eyes a space is seen through. */

import { placeIcon } from "../blocks/kinds.js";
import { paced } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { segmentName, whole } from "../core/format.js";
import { adjust, href, param } from "../core/route.js";
import { growing, list } from "../ui/table.js";

/**
 * @typedef {{user: string | null, agent: string | null, application: string | null}} Reader
 * @typedef {Reader & {notes: number, blocks: import("../core/route.js").Path[]}} Readers
 */

/** @type {(tenant: string) => Reader & {tenant: string}} */
export function reader(tenant) {
  const [user, agent, application] = ["user", "agent", "application"].map(
    (name) => param(name) || null,
  );
  return { tenant, user, agent, application };
}

/** @type {(tenant: string, space: string) => import("../core/dom.js").Tag} */
export function audiences(tenant, space) {
  /** @type {Readers[]} */
  const found = paced("devtools.audiences", { tenant, space }).data ?? [];
  const everyone = { user: null, agent: null, application: null, notes: 0, blocks: [] };
  const all = found.some((each) => key(each) === key(everyone)) ? found : [everyone, ...found];
  const { limit, more } = growing("audiences");
  const chosen = key(reader(tenant));
  const open = (/** @type {Reader} */ { user, agent, application }) =>
    adjust({ user, agent, application });
  const index = list("index", all.slice(0, limit), { key, chosen, open }, (each) => [
    div(
      "line",
      h("strong", { class: "clip grow" }, each.user ?? each.agent ?? "Everyone"),
      span("tally", whole(each.notes)),
    ),
    span("hint clip", describe(each)),
    key(each) === chosen &&
      each.blocks.map((ns) =>
        h(
          "a",
          { class: "place", href: href("data", { ns }) },
          placeIcon(ns),
          span("clip", segmentName(ns[ns.length - 1])),
        ),
      ),
  ]);
  return div("side", h("h2", null, "See and act as"), index, more(all.length > limit));
}

/** @param {Reader} reader */
const key = ({ user, agent, application }) => JSON.stringify([user, agent, application]);

/** @param {Reader} reader */
function describe({ user, agent, application }) {
  const person = agent
    ? user
      ? `in private with ${agent}`
      : "an agent, in private"
    : user
      ? "a user, with any agent"
      : "the whole space";
  return application ? `${person}, in ${application}` : person;
}
