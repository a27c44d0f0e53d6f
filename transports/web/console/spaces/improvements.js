/** An evolution space's improvements, on their way from proposed to shipped. */

import { live, send } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { valueView } from "../ui/json.js";
import { empty, loaded, scroll, stateBadge, when, who } from "../ui/layout.js";
import { list } from "../ui/table.js";

/** @typedef {{id: string, content: string, title: string | null, state: string, evidence: string | null, agent: string | null, proposed_at: string}} Improvement */

/** @param {import("./notes.js").Reading} reading */
export function improvements(reading) {
  /** @param {Improvement} improvement */
  function draw({ id, content, title, state, evidence, agent, proposed_at }) {
    /** @type {(verb: string, passed: boolean) => import("../core/dom.js").Tag} */
    const judge = (verb, passed) =>
      button(verb, () =>
        ask({
          title: `${verb} this improvement`,
          fields: [{ name: "evidence", label: "What trying it showed", long: true }],
          verb,
          run: (answers) => send("space.validate", { ...reading, id, passed, ...answers }),
        }),
      );
    const about = div(
      "legend",
      stateBadge(state),
      who(agent),
      when(proposed_at),
      span("hint", evidence),
    );
    return [
      div(
        "grow stack tight",
        title && h("h3", { class: "prose" }, title),
        valueView(content),
        about,
      ),
      state === "proposed" && [judge("Reject", false), judge("Validate", true)],
      state === "validated" &&
        button("Ship", () => send("space.ship", { ...reading, id }), { look: "primary" }),
    ];
  }

  return loaded(live("space.improvements", reading), (/** @type {Improvement[]} */ all) => {
    if (all.length)
      return scroll(
        list("card", all, { key: (each) => each.id, version: (each) => each.state }, draw),
      );
    return empty(
      "spark",
      "No improvements wait",
      "One becomes a note once it is validated and shipped.",
      'space.propose("Retry a timeout once")',
    );
  });
}
