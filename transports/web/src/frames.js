/** The frames that a server sends. docs/protocol.md describes them. */

import { ProtocolError } from "./errors.js";
import { isObject, parse } from "./json.js";
import {
  expect,
  flag,
  listOf,
  nullable,
  number,
  optional,
  present,
  record,
  text,
  whole,
} from "./shapes.js";

export const VERSION = 1;

/**
 * @typedef {[number, number] | {add: unknown[]}} Edit
 * @typedef {{code: string, message: string}} Fault
 * @typedef {{id: number, value?: unknown, edits?: Edit[] | null, error?: Fault | null}} Outcome
 * @typedef {object} Welcome
 * @property {"welcome"} type
 * @property {number} heartbeat
 * @property {number} resend_window
 * @property {boolean} writable
 * @property {string} [identity]
 * @property {number | null} [expires_in]
 * @property {Record<string, any> | null} [principal]
 * @typedef {Welcome
 *   | {type: "result", id: number, value: unknown}
 *   | {type: "error", id: number | null, error: Fault}
 *   | {type: "update", position: string, results?: Outcome[], more?: boolean}
 *   | {type: "applied", id: number}
 *   | {type: "ping"}} Frame
 */

/** @type {(shape: import("./shapes.js").Shape) => import("./shapes.js").Shape} */
const maybe = (shape) => optional(nullable(shape));
const fault = record({ code: text, message: text });
const added = record({ add: Array.isArray });
const edits = listOf((edit) => added(edit) || (listOf(whole)(edit) && edit.length === 2));

/** @type {Record<string, Record<string, import("./shapes.js").Shape>>} */
const FIELDS = {
  welcome: {
    protocol: whole,
    heartbeat: number,
    resend_window: number,
    writable: flag,
    identity: optional(text),
    expires_in: maybe(number),
    principal: maybe(isObject),
  },
  result: { id: whole, value: present },
  error: { id: nullable(whole), error: fault },
  update: {
    position: text,
    results: optional(listOf(record({ id: whole, edits: maybe(edits), error: maybe(fault) }))),
    more: optional(flag),
  },
  applied: { id: whole },
  ping: {},
};

/** @type {(data: string) => Frame} */
export function decodeFrame(data) {
  let frame;
  try {
    frame = parse(data);
  } catch {
    throw new ProtocolError("the server sent a frame that is not JSON");
  }
  const fields = text(frame?.type) && Object.hasOwn(FIELDS, frame.type) && FIELDS[frame.type];
  if (!fields) throw new ProtocolError("the server sent a frame of no known type");
  expect(frame, fields, `the frame ${frame.type}`);
  return frame;
}

/**
 * A result whose list, which is itself or else its `docs`, came as edits to the last one's.
 * @type {(last: any, shell: any, edits: Edit[]) => unknown}
 */
export function patched(last, shell, edits) {
  const before = isObject(last) ? last.docs : last;
  if (!Array.isArray(before) || !before.length) {
    throw new ProtocolError("the server sent edits to a result that has no list");
  }
  const items = edits.flatMap((edit) => (Array.isArray(edit) ? before.slice(...edit) : edit.add));
  return isObject(shell) ? { ...shell, docs: items } : items;
}
