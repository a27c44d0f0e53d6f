/** A tenant's rules, and the notes that are proposed for promotion to one. */

import { live, send } from "../core/data.js";
import { div, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { href } from "../core/route.js";
import { button, link } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { valueView } from "../ui/json.js";
import { badge, card, loaded, scroll } from "../ui/layout.js";
import { list } from "../ui/table.js";
import { toast } from "../ui/toasts.js";

/** @import {Child} from "../core/dom.js" */

/** @typedef {{id: string, content: string, facet: string | null, floor: boolean, sources: {space: string}[]}} Rule */

/** @param {string} tenant */
export function rulesTab(tenant) {
  const principal = { tenant };
  const proposed = live("spaces.rules.list", { principal, state: "proposed" });

  /** @type {(title: string, verb: string, rule?: Rule) => void} */
  const word = (title, verb, rule) =>
    ask({
      title,
      about: "It enters every context of this tenant.",
      fields: [
        { name: "content", label: "Rule", initial: rule?.content, long: true },
        {
          name: "floor",
          label: "A space",
          initial: rule?.floor ? "floor" : "",
          options: [
            ["", "May override it"],
            ["floor", "May not override it"],
          ],
        },
      ],
      verb,
      run: ({ content, floor }) =>
        send(`spaces.rules.${rule ? "approve" : "add"}`, {
          principal,
          id: rule?.id,
          content,
          floor: !!floor,
        }),
    });

  /** @type {(verb: string, rule: Rule) => Child} */
  const refuse = (verb, { id, content }) =>
    button(
      verb,
      () => {
        const about = [valueView(content), "It will not be proposed again."];
        ask({
          title: `${verb} this rule?`,
          about,
          verb,
          danger: true,
          run: () => send("spaces.rules.reject", { principal, id }),
        });
      },
      { look: "quiet" },
    );

  /** @type {(rules: Rule[], none: string, actions: (rule: Rule) => Child) => Child} */
  function rows(rules, none, actions) {
    if (!rules.length) return div("none", none);
    return list("", rules, { key: (rule) => rule.id, version: (rule) => rule.content }, (rule) => {
      const spaces = [...new Set(rule.sources.map((source) => source.space))];
      const origin = spaces.length > 0 && [
        span("hint", "From"),
        spaces.map((space) => link(href("spaces", { tenant, space }), space)),
      ];
      const about = div(
        "legend",
        rule.floor && badge("cannot be overridden", "busy"),
        rule.facet && badge(rule.facet),
        origin,
      );
      return [div("grow stack tight", valueView(rule.content), about), actions(rule)];
    });
  }

  async function consolidate() {
    const found = await send("spaces.rules.consolidate", { principal });
    toast(`${counted(found.length, "note")} proposed`);
  }

  const draw = () =>
    scroll(
      card(
        "Proposed for promotion",
        button("Look for notes that recur", consolidate, { icon: "search" }),
        loaded(proposed, (rules) =>
          rows(rules, "A note that recurs in several spaces can be promoted to a rule.", (rule) => [
            refuse("Reject", rule),
            button("Approve", () => word("Approve this rule", "Approve", rule), {
              icon: "check",
              look: "primary",
            }),
          ]),
        ),
      ),
      card(
        "In force",
        button("New rule", () => word("New rule", "Add"), { icon: "plus" }),
        loaded(live("spaces.rules.list", { principal }), (rules) =>
          rows(rules, "No rule is in force.", (rule) => [
            refuse("Repeal", rule),
            button("Edit", () => word("Edit this rule", "Save", rule)),
          ]),
        ),
      ),
    );
  return { id: "rules", label: "Rules", badge: proposed.data?.length, draw };
}
