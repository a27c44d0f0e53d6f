/** Where the user is, kept in the address's fragment: `#/data?ns=["user","kim"]&tab=search`. */

import { redrawNow } from "./screen.js";

/**
 * @typedef {import("../../src/index.js").Segment} Segment
 * @typedef {Segment[]} Path
 * @typedef {Record<string, string | number | Path | null | undefined>} Params
 */

addEventListener("hashchange", redrawNow);

function parts() {
  const [, view = "", query = ""] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { view, params: new URLSearchParams(query) };
}

export const view = () => parts().view;

/** @type {(name: string, otherwise?: string) => string} */
export const param = (name, otherwise = "") => parts().params.get(name) ?? otherwise;

/** A parameter that holds a path. One that does not is the root. @type {(name?: string) => Path} */
export function pathParam(name = "ns") {
  /** @param {any} part */
  const isSegment = (part) =>
    typeof part === "string" || (typeof part?.kind === "string" && typeof part.id === "string");
  try {
    const path = JSON.parse(param(name));
    return path.every(isSegment) ? path : [];
  } catch {
    return [];
  }
}

/** Empty parameters are left out. @type {(view: string, params?: Params) => string} */
export function href(view, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    const text = Array.isArray(value) ? value.length && JSON.stringify(value) : `${value ?? ""}`;
    if (text) query.set(name, text);
  }
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/** This address, with some parameters changed. @param {Params} changes */
export const here = (changes) =>
  href(view(), { ...Object.fromEntries(parts().params), ...changes });

/** Change parameters, without a step in the browser's history. @param {Params} changes */
export function adjust(changes) {
  history.replaceState(null, "", here(changes));
  redrawNow();
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
  redrawNow();
}
