/** A list that stays current while more of it is loaded. */

import { decodePage } from "./documents.js";
import { Live, topicOf } from "./live.js";

const LARGEST_PAGE = 10_000;

/**
 * @template T
 * @typedef {object} Pages
 * @property {import("./documents.js").Doc<T>[]} docs Those of every loaded page.
 * @property {boolean} hasMore
 * @property {boolean} loadingMore
 */

/**
 * A page keeps the two ends that it had when it was loaded, and grows or shrinks between them, so
 * no document falls between two pages or shows in both.
 * @template T
 * @extends {Live<Pages<T>>}
 */
export class LivePages extends Live {
  #pages;

  /**
   * @internal
   * @param {import("./session.js").Session} session
   * @param {object} query
   * @param {number} limit
   */
  constructor(session, query, limit) {
    const pages = new Reader(query, limit);
    super(session, `pages ${topicOf("store.list", { ...query, limit })}`, (use) => pages.read(use));
    this.#pages = pages;
  }

  /** Load another page, unless one is on its way or there is none. */
  loadMore = () => {
    if (!this.state.data?.hasMore) return;
    this.#pages.wanted = this.#pages.ends.length + 1;
    this.refresh()?.();
  };
}

/** @type {(doc: import("./documents.js").Doc<any>) => string} */
const addressOf = (doc) => JSON.stringify([doc.namespace, doc.key]);

class Reader {
  /** @type {string[]} */
  ends = [];
  wanted = 1;
  /** @type {Set<string>} The documents of a last page, which has no end yet. */
  #shown = new Set();
  /** @type {Pages<any> | undefined} */
  #last;
  #query;
  #limit;

  /**
   * @param {object} query
   * @param {number} limit
   */
  constructor(query, limit) {
    this.#query = query;
    this.#limit = limit;
  }

  /** @param {import("./live.js").Use} use */
  read(use) {
    /** @param {{cursor?: string, until?: string, limit?: number}} range */
    const list = (range) => {
      const page = use(topicOf("store.list", { ...this.#query, ...range }));
      return page === undefined ? undefined : decodePage(page);
    };
    const pages = this.ends.flatMap((until, at) => {
      const parts = [list({ cursor: this.ends[at - 1], until })];
      for (let cursor; (cursor = parts.at(-1)?.cursor);) parts.push(list({ cursor, until }));
      return parts;
    });
    const cursor = this.ends.at(-1);
    const open = this.ends.length < this.wanted;
    if (open) pages.push(this.#lastPage((limit) => list({ cursor, limit })));
    if (pages.includes(undefined)) {
      return this.#last && { ...this.#last, loadingMore: open && this.#last.hasMore };
    }
    const last = open ? pages.at(-1) : undefined;
    if (last) this.#shown = new Set(last.cursor ? [] : last.docs.map(addressOf));
    if (last?.cursor) {
      this.ends.push(last.cursor);
      list({ cursor, until: last.cursor });
    }
    const docs = /** @type {any[]} */ ([]).concat(...pages.map((page) => page?.docs));
    return (this.#last = { docs, hasMore: this.ends.length >= this.wanted, loadingMore: false });
  }

  /**
   * A page's worth, or more if that is what it takes to keep those already shown.
   * @param {(limit: number) => import("./documents.js").Page<any> | undefined} list
   */
  #lastPage(list) {
    for (let size = this.#limit; ; size = Math.min(4 * size, LARGEST_PAGE)) {
      const page = list(size);
      if (!page) return undefined;
      const kept = page.docs.flatMap((doc, at) => (this.#shown.has(addressOf(doc)) ? at + 1 : []));
      if (!page.cursor || kept.length === this.#shown.size || size === LARGEST_PAGE) {
        const needed = Math.max(this.#limit, kept.at(-1) ?? 0);
        return needed >= page.docs.length ? page : list(needed);
      }
    }
  }
}
