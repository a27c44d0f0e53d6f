/** A namespace's documents: reads, writes, and live reads. */

import { checked, decodeDoc, decodeDocOrNull, decodeHits, decodePage } from "./documents.js";
import { InvalidInput } from "./errors.js";
import { Encoded, stringify } from "./json.js";
import { now } from "./link.js";
import { Live, topicOf } from "./live.js";
import { LivePages } from "./pages.js";
import { flag, listOf, whole } from "./shapes.js";

/** @import {Doc, Hit, Page, Segment} from "./documents.js" */

/**
 * @typedef {object} Selection
 * @property {string} [prefix]
 * @property {Record<string, any> | null} [filter]
 * @property {boolean} [deep] Cover the subtree.
 * @property {boolean} [blocks] With `deep`, blocks' documents too.
 *
 * @typedef {Selection & {orderBy?: string | null, limit?: number}} PagesOptions
 * @typedef {PagesOptions & {cursor?: string | null, until?: string | null}} ListOptions
 *
 * @typedef {object} Ranking
 * @property {string} [text]
 * @property {number[] | Float32Array} [vector]
 * @property {"vector" | "keyword" | "hybrid"} [mode]
 * @property {number} [limit]
 * @property {number} [offset]
 * @property {number} [threshold]
 * @property {Segment[][]} [namespaces]
 * @property {number} [keywordWeight]
 * @property {string} [language]
 * @property {boolean} [explain]
 * @typedef {Selection & Ranking} SearchOptions
 *
 * @typedef {<T>(live: Live<T>, update: (data: T) => T) => void} Change
 * @typedef {object} CallOptions
 * @property {(change: Change) => void} [optimistic] Says how live results will look. They do at
 *   once, and until the server has applied the write or refused it.
 *
 * @typedef {CallOptions & {ifVersion?: number}} Conditions
 * @typedef {object} Extras
 * @property {number} [ttl] In seconds.
 * @property {string | string[]} [text] What to search it by.
 * @property {number[] | Float32Array} [vector]
 * @property {{id: string, size: number}[]} [blobs]
 * @typedef {Conditions & Extras} WriteOptions
 *
 * @typedef {{key: string, ifVersion?: number} & (
 *   | ({op: "set", value: object, ifAbsent?: boolean} & Extras)
 *   | ({op: "patch", value: object, unset?: string[]} & Extras)
 *   | {op: "touch", ttl: number | null}
 *   | {op: "delete"})} Write
 */

const count = checked(whole, "a count");
const list = checked(Array.isArray, "a list");

/** @template [T=Record<string, any>] What its documents hold. Only the compiler checks it. */
export class Store {
  #session;

  /**
   * @internal
   * @param {import("./session.js").Session} session
   * @param {Segment[]} path
   */
  constructor(session, path) {
    this.#session = session;
    /** @readonly */
    this.path = path;
  }

  /**
   * @template [U=Record<string, any>]
   * @param {Segment[]} segments
   * @returns {Store<U>}
   */
  namespace(...segments) {
    return new Store(this.#session, [...this.path, ...segments]);
  }

  /**
   * The place where a block keeps its documents.
   * @param {string} kind
   */
  block(kind, id = "default") {
    return this.namespace({ kind, id });
  }

  /** @type {(key: string) => Promise<Doc<T> | null>} */
  async get(key) {
    return decodeDocOrNull(await this.ask("store.get", { key }));
  }

  /** @type {(keys: string[]) => Promise<(Doc<T> | null)[]>} */
  async getMany(keys) {
    return list(await this.ask("store.get_many", { keys })).map(decodeDocOrNull);
  }

  /** @type {(options?: ListOptions) => Promise<Page<T>>} */
  async list(options) {
    return decodePage(await this.ask("store.list", options));
  }

  /**
   * Every document, a page at a time.
   * @param {PagesOptions} [options]
   * @returns {AsyncGenerator<Doc<T>, void>}
   */
  async *scan(options) {
    let cursor = null;
    do {
      const page = await this.list({ limit: 1000, ...options, cursor });
      yield* page.docs;
      cursor = page.cursor;
    } while (cursor);
  }

  /** @type {(options?: Selection) => Promise<number>} */
  async count(options) {
    return count(await this.ask("store.count", options));
  }

  /** @type {(options: SearchOptions) => Promise<Hit<T>[]>} */
  async search(options) {
    return decodeHits(await this.ask("store.search", options));
  }

  /** @type {(options?: {blocks?: boolean}) => Promise<Segment[][]>} */
  async namespaces(options) {
    return checked(listOf(Array.isArray), "paths")(await this.ask("store.namespaces", options));
  }

  /** @type {(key: string, value: T, options?: WriteOptions) => Promise<Doc<T>>} */
  async set(key, value, options) {
    return decodeDoc(await this.tell("store.set", { ...options, key, value }));
  }

  /**
   * Gives null, and changes nothing, if there is a document already.
   * @type {(key: string, value: T, options?: CallOptions & Extras) => Promise<Doc<T> | null>}
   */
  async setIfAbsent(key, value, options) {
    return decodeDocOrNull(
      await this.tell("store.set", { ...options, key, value, ifAbsent: true }),
    );
  }

  /**
   * Replace some top-level fields, and remove those in `unset`.
   * @type {(key: string, value: Partial<T>, options?: WriteOptions & {unset?: string[]}) => Promise<Doc<T>>}
   */
  async patch(key, value, options) {
    return decodeDoc(await this.tell("store.patch", { ...options, key, value }));
  }

  /** @type {(key: string, ttl: number | null, options?: Conditions) => Promise<Doc<T> | null>} */
  async touch(key, ttl, options) {
    return decodeDocOrNull(await this.tell("store.touch", { ...options, key, ttl }));
  }

  /** @type {(key: string, options?: Conditions) => Promise<boolean>} */
  async delete(key, options) {
    return checked(flag, "a flag")(await this.tell("store.delete", { ...options, key }));
  }

  /**
   * Apply writes in order, all or none, and give each one's result.
   * @type {(writes: Write[], options?: CallOptions) => Promise<(Doc<T> | boolean | null)[]>}
   */
  async write(writes, options) {
    const results = await this.tell("store.write", { ...options, writes: writes.map(onWire) });
    return list(results).map((/** @type {any} */ one) => (flag(one) ? one : decodeDocOrNull(one)));
  }

  /**
   * Delete the whole subtree, and count the documents that went.
   * @type {(options?: CallOptions) => Promise<number>}
   */
  async clear(options) {
    return count(await this.tell("store.clear", { ...options }));
  }

  /** @type {(key: string) => Live<Doc<T> | null>} */
  watchDoc(key) {
    return this.follow("store.get", { key }, decodeDocOrNull);
  }

  /** @type {(options?: ListOptions) => Live<Page<T>>} */
  watchList(options) {
    return this.follow("store.list", options, decodePage);
  }

  /** @type {(options?: Selection) => Live<number>} */
  watchCount(options) {
    return this.follow("store.count", options, count);
  }

  /** @type {(options: SearchOptions) => Live<Hit<T>[]>} */
  watchSearch(options) {
    return this.follow("store.search", options, decodeHits);
  }

  /**
   * All the loaded pages as one list. `limit` is a page's size.
   * @type {(options?: PagesOptions) => LivePages<T>}
   */
  watchPages({ limit = 100, ...query } = {}) {
    return new LivePages(this.#session, this.located(query), limit);
  }

  /** @internal */
  get session() {
    return this.#session;
  }

  /**
   * @internal
   * @param {object} [options]
   */
  located(options) {
    return { ...onWire(options), namespace: this.path };
  }

  /**
   * @internal
   * @type {(name: string, options?: object) => Promise<any>}
   */
  ask(name, options) {
    return this.#session.call(topicOf(name, this.located(options)), {
      now: now(),
      mayWrite: false,
    });
  }

  /**
   * @internal
   * @type {(name: string, options: CallOptions & Record<string, any>) => Promise<any>}
   */
  async tell(name, { optimistic, ...options }) {
    return send(this.#session, topicOf(name, this.located(options)), { optimistic });
  }

  /**
   * @internal
   * @type {(name: string, options: object | undefined, decode?: (result: any) => any) => Live<any>}
   */
  follow(name, options, decode) {
    return watch(this.#session, topicOf(name, this.located(options)), decode);
  }
}

/**
 * @internal
 * @type {(session: import("./session.js").Session, topic: string, options: CallOptions) => Promise<any>}
 */
export function send(session, topic, { optimistic }) {
  /** @type {import("./session.js").Guess[]} */
  const guesses = [];
  optimistic?.(({ key }, update) => void guesses.push({ key, update }));
  return session.call(topic, { now: now(), mayWrite: true, guesses });
}

/**
 * @internal
 * @type {(session: import("./session.js").Session, topic: string, decode?: (result: any) => any) => Live<any>}
 */
export function watch(session, topic, decode = (/** @type {any} */ result) => result) {
  return new Live(session, topic, (use) => {
    const result = use(topic);
    return result === undefined ? undefined : decode(result);
  });
}

/**
 * Options under the server's names, in one order. It refuses those that it does not know.
 * @internal
 * @param {Record<string, any>} [options]
 */
export function onWire(options = {}) {
  if (typeof options !== "object") throw new InvalidInput("options go in an object");
  const pairs = Object.entries(options).map(([name, option]) => [
    name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    // By itself, since a Date is welcome in a filter but would not come back from a value.
    name === "value" ? new Encoded(stringify(option)) : option,
  ]);
  return Object.fromEntries(pairs.sort(([a], [b]) => (a < b ? -1 : 1)));
}
