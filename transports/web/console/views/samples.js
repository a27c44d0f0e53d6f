/** Reads the server's counters each second, and keeps their history for as long as the page is open. */

import { setClock } from "../core/format.js";
import { client, status } from "../core/session.js";

/**
 * @typedef {{counts: number[], seconds: number}} Histogram
 *
 * @typedef {object} Figures
 * @property {number} at
 * @property {number} started
 * @property {number[]} bounds
 * @property {Record<string, Histogram>} calls
 * @property {Record<string, number>} errors
 * @property {Histogram} rounds
 * @property {number} updates
 * @property {number} changes
 * @property {number} clock
 * @property {number} connections
 * @property {number} subscriptions
 * @property {number} queries
 */

export const SECONDS = 60;

/** @type {Figures | undefined} */
export let latest;

/** @type {([Figures, Figures] | null)[]} For each second its start and end, or null if it was missed. */
const steps = Array(SECONDS).fill(null);
let [next, missed] = [0, true];

/** Called with each drawing, so a hidden tab asks for nothing. */
export function sample() {
  const second = Math.floor(performance.now() / 1000);
  if (second < next || status() !== "connected") return;
  const skipped = Math.min(second - next, SECONDS);
  next = second + 1;
  client.call("devtools.metrics").then(
    (/** @type {Figures} */ figures) => {
      const joins = !missed && skipped < 3 && latest?.started === figures.started;
      steps.push(...Array(skipped + 1).fill(joins ? [latest, figures] : null));
      steps.splice(0, steps.length - SECONDS);
      [latest, missed] = [figures, false];
      if (performance.now() / 1000 < second + 2) setClock(figures.clock);
    },
    () => (missed = true),
  );
}

/** @param {(figures: Figures) => number} read */
export const gauge = (read) => steps.map((step) => step && read(step[1]));

/** @param {(figures: Figures) => number} read */
export const rate = (read) =>
  steps.map((step) => step && (read(step[1]) - read(step[0])) / (step[1].at - step[0].at));

/** @type {(read: (figures: Figures) => Histogram[], share: number) => (number | null)[]} */
export function quantiles(read, share) {
  return steps.map((step) => {
    if (!step) return null;
    const [before, after] = step.map((figures) => merged(read(figures)));
    return quantile(
      after.map((count, at) => count - (before[at] ?? 0)),
      share,
    );
  });
}

/** As Prometheus estimates it: evenly within the bucket. @type {(counts: number[], share: number) => number | null} */
export function quantile(counts, share) {
  const bounds = latest?.bounds ?? [];
  let left = sum(counts) * share;
  for (const [at, count] of counts.entries()) {
    const [low, high] = [bounds[at - 1] ?? 0, bounds[at] ?? bounds[at - 1]];
    if (count && count >= left) return low + ((high - low) * left) / count;
    left -= count;
  }
  return null;
}

/** @param {Histogram[]} histograms */
export const merged = (histograms) =>
  (histograms[0]?.counts ?? []).map((_, at) => sum(histograms.map(({ counts }) => counts[at])));

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
