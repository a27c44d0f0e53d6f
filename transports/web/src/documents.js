/** What reads return, decoded from the envelope that the wire and the disk share. */

import { ProtocolError } from "./errors.js";
import { isObject } from "./json.js";
import { expect, listOf, nullable, number, optional, record, text, whole } from "./shapes.js";

/** @typedef {string | {kind: string, id: string}} Segment A name, or a block's place. */

/**
 * @template [T=Record<string, any>]
 * @typedef {object} Doc
 * @property {string} key
 * @property {T} value
 * @property {number} version
 * @property {Date} createdAt
 * @property {Date} updatedAt
 * @property {Date | null} expiresAt
 * @property {{id: string, size: number}[]} blobs
 * @property {Segment[]} namespace Leads from the store that read it; empty unless the read was deep.
 */

/**
 * @template [T=Record<string, any>]
 * @typedef {object} Page
 * @property {Doc<T>[]} docs
 * @property {string | null} cursor Leads to the next page, and is null at the end.
 */

/**
 * @typedef {object} Explanation
 * @property {number | null} cosine
 * @property {number | null} vector
 * @property {string | null} passage
 * @property {number | null} bm25
 * @property {Record<string, number>} terms
 */

/**
 * @template [T=Record<string, any>]
 * @typedef {Doc<T> & {score: number, explanation: Explanation | null}} Hit
 */

const block = record({ kind: text, id: text });
const DOC = {
  _cruxDoc: (/** @type {unknown} */ format) => format === 1,
  _expiresAt: nullable(whole),
  key: text,
  version: whole,
  created: whole,
  updated: whole,
  value: isObject,
  blobs: optional(listOf(record({ id: text, size: whole }))),
  namespace: optional(listOf((segment) => text(segment) || block(segment))),
};
const HIT = { ...DOC, score: number, explanation: optional(nullable(isObject)) };

/** @type {WeakMap<object, any>} The documents and pages that an update has left alone are decoded once. */
const decoded = new WeakMap();

/** @type {(envelope: any, fields: typeof DOC) => any} */
function decode(envelope, fields) {
  let doc = decoded.get(envelope);
  if (!doc) {
    expect(envelope, fields, "a document", true);
    const { key, value, version, created, updated, _expiresAt, score } = envelope;
    doc = {
      key,
      value,
      version,
      createdAt: new Date(created),
      updatedAt: new Date(updated),
      expiresAt: _expiresAt === null ? null : new Date(_expiresAt),
      blobs: envelope.blobs ?? [],
      namespace: envelope.namespace ?? [],
      ...(fields === HIT && { score, explanation: envelope.explanation ?? null }),
    };
    decoded.set(envelope, doc);
  }
  return doc;
}

/** @type {(envelope: unknown) => Doc<any>} */
export const decodeDoc = (envelope) => decode(envelope, DOC);

/** @type {(envelope: unknown) => Doc<any> | null} */
export const decodeDocOrNull = (envelope) => (envelope === null ? null : decodeDoc(envelope));

/** @type {(page: any) => Page<any>} */
export function decodePage(page) {
  if (!decoded.has(page)) {
    expect(page, { docs: Array.isArray, cursor: nullable(text) }, "a page");
    decoded.set(page, { docs: page.docs.map(decodeDoc), cursor: page.cursor });
  }
  return decoded.get(page);
}

/** @type {(found: any) => Hit<any>[]} */
export function decodeHits(found) {
  expect(found, { docs: Array.isArray }, "a search's result");
  return found.docs.map((/** @type {unknown} */ hit) => decode(hit, HIT));
}

/** @type {(shape: import("./shapes.js").Shape, what: string) => (result: any) => any} */
export const checked = (shape, what) => (result) => {
  if (!shape(result)) throw new ProtocolError(`the server's result is not ${what}`);
  return result;
};
