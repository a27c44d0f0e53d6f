/** Asks before an erasure, with a dry run's account of what would go. */

import { div, h } from "../core/dom.js";
import { counted, whole } from "../core/format.js";
import { ask } from "../ui/dialog.js";
import { details } from "../ui/layout.js";
import { toast } from "../ui/toasts.js";

/** @typedef {{counts: Record<string, number>, beyond: string[]}} Erasure */

/** @type {(title: string, name: string, erase: (dryRun: boolean) => Promise<Erasure>) => Promise<void>} */
export async function confirmErasure(title, name, erase) {
  const { counts, beyond } = await erase(true);
  const rows = Object.entries(counts).map(([kind, count]) => [kind, whole(count)]);
  ask({
    title: `${title} “${name}”?`,
    about: () =>
      div(
        "stack tight",
        h(
          "p",
          null,
          rows.length
            ? "This cannot be undone. These would go:"
            : "Nothing is stored under that name.",
        ),
        details(Object.fromEntries(rows)),
        h("p", { class: "hint" }, `It does not reach: ${beyond.join("; ")}.`),
      ),
    fields: [{ name: "typed", label: "Type the name to confirm" }],
    verb: "Erase",
    danger: true,
    async run({ typed }) {
      if (typed !== name) throw new Error("That is not the name. Nothing was erased.");
      const erased = Object.values((await erase(false)).counts).reduce(
        (sum, count) => sum + count,
        0,
      );
      toast(`Erased ${counted(erased, "item")}`);
    },
  });
}
