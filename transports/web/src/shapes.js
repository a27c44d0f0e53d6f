/** Checks on what a server sends. */

import { ProtocolError } from "./errors.js";
import { isObject } from "./json.js";

/** @typedef {(item: any) => boolean} Shape */

/** @type {Shape} */
export const text = (item) => typeof item === "string";
/** @type {Shape} */
export const flag = (item) => typeof item === "boolean";
/** @type {Shape} */
export const number = (item) => typeof item === "number";
/** @type {Shape} */
export const whole = Number.isSafeInteger;
/** @type {Shape} */
export const present = (item) => item !== undefined;

/** @type {(shape: Shape) => Shape} */
export const optional = (shape) => (item) => item === undefined || shape(item);
/** @type {(shape: Shape) => Shape} */
export const nullable = (shape) => (item) => item === null || shape(item);
/** @type {(shape: Shape) => Shape} */
export const listOf = (shape) => (item) => Array.isArray(item) && item.every((one) => shape(one));
/** @type {(fields: Record<string, Shape>) => Shape} */
export const record = (fields) => (item) => isObject(item) && !misfit(item, fields);

/**
 * Throw unless an object has these fields and, if it is `closed`, no others.
 * @param {any} item
 * @param {Record<string, Shape>} fields
 * @param {string} what
 */
export function expect(item, fields, what, closed = false) {
  if (!isObject(item)) throw new ProtocolError(`the server sent no object as ${what}`);
  const foreign = closed
    ? Object.keys(item).find((name) => !Object.hasOwn(fields, name))
    : undefined;
  const field = misfit(item, fields) ?? foreign;
  if (field !== undefined) throw new ProtocolError(`the server sent ${what} with a bad "${field}"`);
}

/** @type {(item: Record<string, any>, fields: Record<string, Shape>) => string | undefined} */
function misfit(item, fields) {
  for (const name in fields) if (!fields[name](item[name])) return name;
}
