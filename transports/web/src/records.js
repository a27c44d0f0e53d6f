/** What blocks give back: the records of the Python blocks, with JavaScript's names and dates. */

import { expect } from "./shapes.js";

/**
 * @typedef {"pending" | "in_progress" | "completed" | "failed" | "skipped" | "cancelled"} TaskState
 *
 * @typedef {object} Task
 * @property {string} id
 * @property {number} number
 * @property {string} title
 * @property {string} description
 * @property {Record<string, any>} data
 * @property {TaskState} state
 * @property {number} priority
 * @property {string | null} assignee
 * @property {string[]} dependsOn
 * @property {string[]} blockedBy
 * @property {number} dependents
 * @property {string | null} worker
 * @property {Date | null} leaseEnds
 * @property {number} attempts
 * @property {number} maxAttempts
 * @property {number | null} progress
 * @property {string | null} note
 * @property {any} result
 * @property {string | null} error
 * @property {{comment: string, reviewer: string | null, at: Date, result: any}[]} reviews
 * @property {Date} createdAt
 * @property {Date} updatedAt
 *
 * @typedef {Record<Exclude<TaskState, "in_progress"> | "inProgress" | "blocked", number>} TaskCounts
 *
 * @typedef {object} Turn
 * @property {string} id
 * @property {string} content
 * @property {Date} at
 * @property {string | null} speaker
 * @property {string | null} role
 * @property {string | null} conversation
 * @property {Record<string, any>} metadata
 * @property {Record<string, any>[]} toolCalls
 * @property {string | null} toolCallId
 * @property {number} importance
 * @property {boolean} pinned
 * @property {Date | null} expiresAt
 * @property {number} strength
 * @property {number | null} score
 *
 * @typedef {object} Output
 * @property {string} text
 * @property {"waiting" | "streaming" | "finished" | "failed" | "interrupted"} state
 * @property {string | null} error
 */

const TIME = /^(at|.*_at|lease_ends)$/;

/** @type {WeakMap<object, any>} The records that an update has left alone are decoded once. */
const decoded = new WeakMap();

/**
 * Only a record's own fields are renamed. What a user stored in them stays as it is.
 * @type {(record: any) => any}
 */
export function decodeRecord(record) {
  if (!decoded.has(record)) {
    expect(record, {}, "a block's record");
    const pairs = Object.entries(record).map(([name, item]) => [
      name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
      name === "reviews" ? item.map(decodeRecord) : item && TIME.test(name) ? new Date(item) : item,
    ]);
    decoded.set(record, Object.fromEntries(pairs));
  }
  return decoded.get(record);
}
