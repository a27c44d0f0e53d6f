/** A line chart, and a bar of shares. */

import { div, h, span } from "../core/dom.js";
import { local } from "../core/screen.js";

/** @import {Child, Tag} from "../core/dom.js" */

/**
 * @typedef {{name: string, points: (number | null)[], faint?: boolean}} Series
 * @typedef {object} Chart
 * @property {string} label
 * @property {Series[]} series Their points are evenly spaced. Null is a gap.
 * @property {(value: number) => string} format
 * @property {string[]} ticks Along the bottom.
 * @property {number} [top]
 * @property {number} [idle] The top while there is nothing above zero.
 * @property {number} [rule] A level to mark.
 * @property {boolean} [plain] Without a legend, or shading.
 */

const HUES = [280, 175, 60, 350, 235, 135, 25, 315];

export const NEUTRAL = -1;

/** @param {number} at */
export const hueAt = (at) => HUES[at % HUES.length];

/** @type {(chart: Chart) => Tag} */
export function lineChart({
  label,
  series,
  format,
  ticks,
  idle = 2,
  top = ceiling(series, idle),
  rule,
  plain,
}) {
  const [pointed, point] = local(`chart ${label}`, /** @type {number | null} */ (null));
  const steps = (series[0]?.points.length ?? 2) - 1;
  const y = (/** @type {number} */ value) => +(100 - (value / top) * 100).toFixed(2);
  const lines = series.map(({ points, faint }, at) => {
    const paths = runs(points).map((run) => {
      const line = run.map(([x, value]) => `${x} ${y(value)}`).join("L");
      const area = `M${run[0][0]} 100L${line}V100Z`;
      return [!plain && h("path", { class: "area", d: area }), h("path", { d: `M${line}h0` })];
    });
    return h("g", { class: faint ? "faint" : null, style: { "--hue": hueAt(at) } }, paths);
  });
  const picture = h(
    "svg",
    {
      viewBox: `0 0 ${steps} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
      onpointerleave: () => point(null),
      onpointermove: (/** @type {any} */ event) => {
        const { left, width } = event.currentTarget.getBoundingClientRect();
        if (!plain) point(Math.round(((event.clientX - left) / width) * steps));
      },
    },
    h("path", { class: "lines", d: [0, 50, 100].map((at) => `M0 ${at}H${steps}`).join("") }),
    rule !== undefined && h("path", { class: "rule", d: `M0 ${y(rule)}H${steps}` }),
    lines,
    pointed !== null && h("path", { class: "lines", d: `M${pointed} 0V100` }),
  );
  const readings = series.map(({ name, points }, at) => {
    const value = pointed === null ? points.findLast((each) => each !== null) : points[pointed];
    return swatch(hueAt(at), name, h("strong", null, value == null ? "–" : format(value)));
  });
  const levels = [top, top / 2, 0].map((value) => span("", format(value)));
  const marks = ticks.map((tick) => span("", tick));
  return div(
    "chart",
    !plain && div("legend", readings),
    div("levels", levels),
    picture,
    div("ticks", marks),
  );
}

/** @type {(parts: {name: string, value: number, hue: number}[], total: number) => Tag} */
export function shares(parts, total) {
  const bars = parts.map(({ name, value, hue }) => {
    const style = { ...tint(hue), width: `${(Math.max(value, 0) / (total || 1)) * 100}%` };
    return value > 0 && h("span", { key: name, title: name, style });
  });
  return div("shares", bars);
}

/** @type {(hue: number, ...children: Child[]) => Tag} */
export function swatch(hue, ...children) {
  return h("span", { class: "swatch", style: tint(hue) }, children);
}

/** @param {number} hue */
const tint = (hue) => (hue === NEUTRAL ? { "--colour": "var(--edge)" } : { "--hue": hue });

/** The next round number above every point. @type {(series: Series[], idle: number) => number} */
function ceiling(series, idle) {
  const most = Math.max(...series.flatMap(({ points }) => points.map(Number)), 0) || idle;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([2, 4, 6, 8].find((times) => unit * times >= most) ?? 10);
}

/** The stretches between gaps. @param {(number | null)[]} points */
function runs(points) {
  /** @type {[number, number][][]} */
  const found = [];
  points.forEach((value, at) => {
    if (value === null) return;
    if ((points[at - 1] ?? null) === null) found.push([]);
    found[found.length - 1].push([at, value]);
  });
  return found;
}
