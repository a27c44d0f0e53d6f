/** The server's answers, for a view to ask for as it draws. Each stays current while it is shown. */

import { OutcomeUnknown, Unavailable, stringify } from "../../src/index.js";
import { hold, redraw } from "./screen.js";
import { client, status } from "./session.js";

/**
 * Neither `data` nor `error` while it loads. `stale` data is for earlier arguments.
 * @template T
 * @typedef {{data?: T, error?: Error, stale?: boolean}} Result
 */

/**
 * Results with one `slot` stand in for each other while loading, so that typing does not flicker.
 * @typedef {(name: string, args?: Record<string, unknown>, slot?: string) => Result<any>} Read
 */

const SHARE = 10; // a paced read keeps the server busy for at most one part in so many
const [SHORTEST_MS, IDLE_MS, LONGEST_MS] = [150, 4000, 15_000];

/** A subscription. @type {Read} */
export const live = (name, args = {}, slot) =>
  held(`live ${name} ${stringify(args)}`, slot, (set) => client.watch(name, args).subscribe(set));

/**
 * For a summary of much data, which every write would outdate. It is read again after changes, but
 * the longer it takes the less often, so it holds up neither the store nor the rest of the page.
 * @type {Read}
 */
export function paced(name, args = {}, slot) {
  return held(`paced ${name} ${stringify(args)}`, slot, (set) =>
    repeat(async () => {
      try {
        set({ data: await client.call(name, args) });
      } catch (error) {
        if (!isOutage(error)) set({ error: /** @type {Error} */ (error) });
      }
    }),
  );
}

/** Run `work` now and after changes, paced, until stopped. @param {() => Promise<void>} work */
export function repeat(work) {
  let [stopped, changed, wake] = [false, false, () => {}];
  const unsubscribe = client.watch("store.position").subscribe(() => ((changed = true), wake()));
  (async () => {
    while (!stopped) {
      changed = false;
      const [started, connection] = [performance.now(), client.connection.state];
      await work();
      const steady = status() === "connected" && client.connection.state === connection;
      const rest = steady ? Math.min((performance.now() - started) * SHARE, LONGEST_MS) : 0;
      await new Promise((resolve) => setTimeout(resolve, Math.max(rest, SHORTEST_MS)));
      // A document that expires changes a count, though nothing is written.
      await new Promise((resolve) => {
        wake = () => resolve(null);
        setTimeout(resolve, changed ? 0 : IDLE_MS + rest * SHARE);
      });
      await new Promise(requestAnimationFrame); // a hidden tab waits here
    }
  })();
  return () => ((stopped = true), unsubscribe());
}

/** Call a function that changes something. @type {(name: string, args?: object) => Promise<any>} */
export async function send(name, args = {}) {
  if (status() !== "connected") throw new Error("The server is not connected. Nothing was sent.");
  return client.call(name, args);
}

/** @param {unknown} error */
function isOutage(error) {
  return (
    error instanceof OutcomeUnknown || (error instanceof Unavailable && status() !== "connected")
  );
}

/** @type {(name: string, slot: string | undefined, follow: (set: (result: Result<any>) => void) => () => void) => Result<any>} */
function held(name, slot, follow) {
  const make = () => {
    const cell = { result: /** @type {Result<any>} */ ({}), stop: () => {} };
    cell.stop = follow((result) => ((cell.result = result), redraw()));
    return cell;
  };
  const { result } = hold(name, make, (cell) => cell.stop());
  if (!slot) return result;
  const last = hold(`slot ${slot}`, () => /** @type {Result<any>} */ ({}));
  if (result.data !== undefined) last.data = result.data;
  return result.data !== undefined || result.error ? result : { data: last.data, stale: true };
}
