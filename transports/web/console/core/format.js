/** Numbers, times and paths as text. */

/** @import {Path, Segment} from "./route.js" */

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @typedef {string | number} Moment ISO text, or epoch milliseconds. */

/** @param {number} number */
export const whole = (number) => WHOLE.format(number);

/** @param {number} number */
export const short = (number) => SHORT.format(number);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const step = Math.min(Math.floor(Math.log2(size || 1) / 10), 4);
  return `${+(size / 1024 ** step).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

/** @param {number} seconds */
export function latency(seconds) {
  return seconds >= 1 ? `${+seconds.toPrecision(2)} s` : `${+(seconds * 1000).toPrecision(2)} ms`;
}

/** The largest `units` of a duration, as in "4m 07s". @type {(ms: number, units?: number) => string} */
export function duration(ms, units = 2) {
  const s = Math.max(0, Math.ceil(ms / 1000));
  const parts = [s / 86400, (s / 3600) % 24, (s / 60) % 60, s % 60].map(Math.floor);
  const first = s ? parts.findIndex(Boolean) : 3;
  const texts = parts.map((n, at) => `${n}`.padStart(at > first ? 2 : 1, "0") + "dhms"[at]);
  return texts.slice(first, first + units).join(" ");
}

let skew = 0;

/** Go by the store's clock if this machine's is off by more than a slow answer explains. @param {number} ms */
export function setClock(ms) {
  skew = Math.abs(ms - Date.now()) > 3000 ? ms - Date.now() : 0;
}

export const now = () => Date.now() + skew;

/** @param {Moment} moment */
export const since = (moment) => now() - +new Date(moment);

/** @param {Moment} moment */
export const ago = (moment) => (since(moment) < 3000 ? "now" : `${duration(since(moment), 1)} ago`);

/** @param {Moment} moment */
export const clock = (moment) => CLOCK.format(new Date(moment));

/** @param {Moment} moment */
export const day = (moment) => DAY.format(new Date(moment));

/** @param {Segment} segment */
export function segmentName(segment) {
  if (typeof segment === "string") return segment;
  return segment.id === "default" ? segment.kind : `${segment.kind}: ${segment.id}`;
}

/** @param {Path} path */
export const pathName = (path) => path.map(segmentName).join(" / ") || "root";

/** @param {string} state */
export const words = (state) => state.replaceAll("_", " ");
