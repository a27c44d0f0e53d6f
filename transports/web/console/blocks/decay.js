/** How strong each memory is, and how it will fade unless it is recalled. */

import { div, h, span } from "../core/dom.js";
import { day, percent, since } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { hueAt, lineChart, swatch } from "../ui/charts.js";
import { queryBox, segmented } from "../ui/controls.js";
import { badge, card, empty, loaded, meter, scroll, toolbar } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { listing, read } from "./reads.js";

/** @import {Path} from "../core/route.js" */

/** @typedef {{id: string, content: string, points: number[], fades_at: string | null}} Curve */

/** @param {Path} path */
export const decayTab = (path) => ({ id: "decay", label: "Decay", draw: () => forecast(path) });

/** @param {Path} path */
function forecast(path) {
  const days = +param("days", "180") || 180;
  const typed = param("rate").trim();
  const rate = !typed ? undefined : Number.isFinite(+typed) ? +typed : typed; // the server says what is wrong
  const result = read(path, "curves", { days, rate }, true);
  const note =
    "A block's Decay is set in your program, not stored. These curves take the rate at the left.";
  return div(
    "column",
    toolbar(
      queryBox("rate", "Rate", {
        hint: `Rate an hour: ${result.data?.decay.rate ?? ""}`,
        code: true,
      }),
      span("hint grow", note),
      segmented("days", "Days ahead", [
        ["180", "6 months"],
        ["720", "2 years"],
        ["1800", "5 years"],
      ]),
    ),
    loaded(result, ({ curves, decay }) => {
      if (!curves.length)
        return empty(
          "pulse",
          "No memories to fade",
          "Memories weaken unless they are recalled.",
          "Facts(thread, decay=Decay(rate=0.001))",
        );
      return scroll(chart(curves, decay.floor, days), strengths(curves), archive(path));
    }),
  );
}

/** @type {(curves: Curve[], floor: number, days: number) => import("../core/dom.js").Tag} */
function chart(curves, floor, days) {
  const chosen = curves.find((curve) => curve.id === param("memory"));
  const series = curves.map((curve) => {
    return { name: curve.id, points: curve.points, faint: chosen && curve !== chosen };
  });
  const ticks = ["now", ...[1, 2, 3].map((third) => `${Math.round((days * third) / 3)} days`)];
  const picture = lineChart({
    label: "Strength",
    series,
    format: percent,
    ticks,
    top: 1,
    rule: floor,
    plain: true,
  });
  return card(
    "Strength, if never recalled",
    span("clip", chosen?.content ?? `pruned below ${percent(floor)}`),
    picture,
  );
}

/** @param {Curve[]} curves */
function strengths(curves) {
  /** @param {Curve} curve */
  const end = ({ fades_at }) =>
    !fades_at ? "never" : since(fades_at) >= 0 ? badge("faded", "warn") : day(fades_at);
  const shown = table(
    "Memories",
    curves,
    [
      {
        title: "Memory",
        look: "main",
        cell: (curve) =>
          swatch(hueAt(curves.indexOf(curve)), h("span", { class: "prose clamp" }, curve.content)),
      },
      {
        title: "Strength",
        cell: ({ points }) => div("line", meter(points[0], "Strength"), percent(points[0])),
      },
      { title: "Fades", look: "number", cell: end },
    ],
    {
      key: (curve) => curve.id,
      open: (curve) => adjust({ memory: curve.id }),
      chosen: param("memory"),
    },
  );
  return card("The oldest memories", null, shown);
}

/** @param {Path} path */
function archive(path) {
  const { data = [], more } = listing(path, "archived");
  const items = data.map((memory) =>
    h("li", null, h("p", { class: "prose muted" }, memory.content)),
  );
  return items.length > 0 && card("Pruned", null, h("ul", { class: "list" }, items), more());
}
