/** A block's own methods, which the server calls. */

import { live, paced, send } from "../core/data.js";
import { param } from "../core/route.js";
import { growing } from "../ui/table.js";

/** @import {Result} from "../core/data.js" */
/** @import {Path} from "../core/route.js" */

/**
 * With `steady`, the last result stays up while that of other arguments loads.
 * @type {(namespace: Path, read: string, args?: object, steady?: boolean) => Result<any>}
 */
export function read(namespace, read, args = {}, steady = false) {
  const slot = steady ? `${read} ${JSON.stringify(namespace)}` : undefined;
  return live("devtools.inspect", { namespace, read, args }, slot);
}

/** For a read that goes through the whole block. @type {(namespace: Path, read: string) => Result<any>} */
export const survey = (namespace, read) => paced("devtools.inspect", { namespace, read });

/** @type {(namespace: Path, method: string, args: object) => Promise<any>} */
export const change = (namespace, method, args) =>
  send("devtools.change", { namespace, method, args });

/**
 * A listing that grows on request. With `recalls`, a query in the address takes its place.
 * @type {(namespace: Path, method: string, args?: object, recalls?: boolean) => Result<any[]> & {more: (label?: string) => import("../core/dom.js").Child}}
 */
export function listing(namespace, method, args = {}, recalls = false) {
  const query = recalls && param("q").trim();
  if (query) return { ...read(namespace, "recall", { query, limit: 20 }, true), more: () => null };
  const { limit, more } = growing(JSON.stringify([namespace, method, args]));
  const slot = JSON.stringify([namespace, method, args]);
  const { data, error } = live(
    "devtools.inspect",
    { namespace, read: method, args: { ...args, limit } },
    slot,
  );
  return { data: data?.items, error, more: (label) => more(data?.cursor, label) };
}
