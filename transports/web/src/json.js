/** JSON in which nothing changes silently, unlike `JSON.stringify` and `JSON.parse`. */

import { InvalidInput, LimitExceeded } from "./errors.js";

const NESTING = 64;
const LONE_SURROGATE = /\p{Surrogate}/u;
const LONG_INTEGER = /(?:^|[:,[\s])-?\d{16,}(?![\d.eE])/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Text that is JSON already. */
export class Encoded {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/**
 * A value as JSON. A property that is `undefined` is left out, and a BigInt keeps its digits.
 * @param {unknown} value
 * @param {string} [what] What an error calls the value.
 * @param {{times?: boolean}} [options] With `times`, a Date becomes text.
 * @returns {string}
 */
export function stringify(value, what = "value", { times = false } = {}) {
  /** @type {(string | number)[]} */
  const trail = [];

  /** @param {string} problem */
  function refuse(problem) {
    const steps = trail.map((step) => `[${JSON.stringify(step)}]`).join("");
    return new InvalidInput(`${what}${steps} ${problem}`);
  }

  /** @type {(step: string | number, member: unknown) => string} */
  function inner(step, member) {
    trail.push(step);
    const text = walk(member);
    trail.pop();
    return text;
  }

  /** @type {(item: any) => string} */
  function walk(item) {
    if (item === null || typeof item === "boolean" || typeof item === "bigint") return `${item}`;
    if (typeof item === "string") {
      if (LONE_SURROGATE.test(item)) throw refuse("holds a lone surrogate, which is not text");
      return JSON.stringify(item);
    }
    if (typeof item === "number") {
      if (!Number.isFinite(item)) throw refuse(`is ${item}, which JSON cannot hold; use null`);
      // Written out in digits, a large float would come back as a BigInt.
      return Math.abs(item) > Number.MAX_SAFE_INTEGER ? item.toExponential() : `${item}`;
    }
    if (item instanceof Encoded) return item.text;
    if (times && item instanceof Date) {
      if (Number.isNaN(item.getTime())) throw refuse("is an invalid Date");
      return `"${item.toISOString()}"`;
    }
    if (trail.length >= NESTING) {
      throw new LimitExceeded(`the ${what} nests deeper than ${NESTING} levels, or holds itself`);
    }
    if (Array.isArray(item) || item instanceof Float32Array || item instanceof Float64Array) {
      return `[${Array.from(item, (member, at) => inner(at, member))}]`;
    }
    if (!isObject(item)) {
      throw refuse(`is of type ${item?.constructor?.name ?? typeof item}, which is not JSON`);
    }
    const names = Object.keys(item).filter((name) => item[name] !== undefined);
    return `{${names.map((name) => `${walk(name)}:${inner(name, item[name])}`)}}`;
  }

  return walk(value);
}

/**
 * JSON as a value. An integer that a Number would round becomes a BigInt.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  const rounded = JSON.parse(text);
  if (!LONG_INTEGER.test(text)) return rounded;
  const mark = randomName();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(+token) ? `"${mark}${token}"` : token,
  );
  return JSON.parse(marked, (_, item) =>
    typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item,
  );
}

/**
 * `next`, made of the parts of `last` that are equal to its own. So what has not changed keeps its
 * identity, and a view can skip it.
 * @type {(last: any, next: any) => any}
 */
export function share(last, next) {
  if (last === next) return next;
  if (last instanceof Date && next instanceof Date && +last === +next) return last;
  if (Array.isArray(last) && Array.isArray(next)) return shareItems(last, next);
  if (!isObject(last) || !isObject(next)) return next;
  const old = Object.keys(last);
  const entries = Object.entries(next).map(([name, item]) => [
    name,
    Object.hasOwn(last, name) ? share(last[name], item) : item,
  ]);
  const same = entries.every(([name, part], at) => old[at] === name && part === last[name]);
  return same && old.length === entries.length ? last : Object.fromEntries(entries);
}

/** @type {WeakMap<object, object>} Items that an older, equal one stands in for: compared once. */
const equals = new WeakMap();

/** @type {(last: any[], next: any[]) => any[]} */
function shareItems(last, next) {
  const nameOf = (/** @type {any} */ item) => item?.key ?? item?.id;
  /** @type {Map<unknown, unknown> | undefined} For items that have moved. */
  let named;
  const items = next.map((item, at) => {
    let old = last[at];
    if (old !== item && nameOf(old) !== nameOf(item)) {
      named ??= new Map(last.map((each) => [nameOf(each), each]));
      old = named.get(nameOf(item));
    }
    if (old === item || (old && equals.get(item) === old)) return old;
    if (share(old, item) !== old) return item;
    equals.set(item, old);
    return old;
  });
  return items.length === last.length && items.every((item, at) => item === last[at])
    ? last
    : items;
}

/**
 * @param {any} item
 * @returns {item is Record<string, any>}
 */
export function isObject(item) {
  if (typeof item !== "object" || item === null) return false;
  const parent = Object.getPrototypeOf(item);
  return parent === null || Object.getPrototypeOf(parent) === null; // plain, in whichever realm
}

export function randomName() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
