/** Handles on blocks. The server runs the Python block, so none of its rules is repeated here. */

import { isObject } from "./json.js";
import { Live, topicOf } from "./live.js";
import { decodeRecord } from "./records.js";
import { expect, flag, nullable, present, text, whole } from "./shapes.js";
import { onWire } from "./store.js";

/** @import {Output, Task, TaskCounts, TaskState, Turn} from "./records.js" */
/** @import {CallOptions, Store} from "./store.js" */

/** @typedef {{id?: string}} BlockOptions `id` tells two of a kind apart, as in Python. */

// Methods are arrow functions, so that a component can take them out of the handle.
class Block {
  #store;
  #id;

  /**
   * @param {Store<any>} store The namespace that the block is in.
   * @param {BlockOptions} [options]
   */
  constructor(store, { id = "default" } = {}) {
    this.#store = store;
    this.#id = id;
  }

  /**
   * @internal
   * @type {(name: string, args: object, options?: CallOptions) => Promise<any>}
   */
  tell(name, args, options) {
    return this.#store.tell(name, { ...args, ...options, block: this.#id });
  }

  /**
   * @internal
   * @type {(name: string, args: object, decode?: (result: any) => any) => Live<any>}
   */
  follow(name, args, decode) {
    return this.#store.follow(name, { ...args, block: this.#id }, decode);
  }

  /**
   * @internal
   * @type {(name: string, args: object) => string}
   */
  topic(name, args) {
    return topicOf(name, this.#store.located({ ...args, block: this.#id }));
  }

  /** @internal */
  get session() {
    return this.#store.session;
  }
}

/**
 * @template T
 * @typedef {object} Board
 * @property {T | null} value Null while a field that its schema requires is unwritten.
 * @property {{[F in keyof T]?: {by: string | null, at: Date}}} authors
 */

/** @template [T=Record<string, any>] */
export class Blackboard extends Block {
  /** @returns {Live<Board<T>>} */
  watch() {
    return this.follow("blackboard.get", {}, (board) => {
      expect(board, { value: present, authors: isObject }, "a blackboard");
      const authors = Object.entries(board.authors).map(([f, last]) => [f, decodeRecord(last)]);
      return { value: board.value, authors: Object.fromEntries(authors) };
    });
  }

  /** @type {(fields: Partial<T>, options?: CallOptions) => Promise<void>} */
  patch = (fields, options) => this.tell("blackboard.patch", { fields }, options);

  /** @type {(field: keyof T & string, items: unknown[], options?: CallOptions) => Promise<number>} */
  append = (field, items, options) => this.tell("blackboard.append", { field, items }, options);

  /** @type {(field: keyof T & string, by?: number, options?: CallOptions) => Promise<number>} */
  increment = (field, by, options) => this.tell("blackboard.increment", { field, by }, options);

  /** @type {<F extends keyof T & string>(field: F, expected: T[F] | null, value: T[F]) => Promise<boolean>} */
  compareAndSet = (field, expected, value) =>
    this.tell("blackboard.compare_and_set", { field, expected, value });
}

/** @template [T=Record<string, any>] */
export class WorkingState extends Block {
  /** @returns {Live<T | null>} Null while a field that its schema requires is unwritten. */
  watch() {
    return this.follow("state.get", {});
  }

  /** @type {(value: T, options?: CallOptions) => Promise<T>} */
  set = (value, options) => this.tell("state.set", { value }, options);

  /** @type {(fields: Partial<T>, options?: CallOptions) => Promise<T>} */
  patch = (fields, options) => this.tell("state.patch", { fields }, options);
}

/**
 * @typedef {{state?: TaskState, assignee?: string, limit?: number}} TaskSelection
 * @typedef {{tasks: Task[], counts: TaskCounts, hasMore: boolean}} TaskList
 * @typedef {Partial<Pick<Task, "title" | "description" | "data" | "dependsOn" | "priority">>} TaskFields
 */

export class Tasks extends Block {
  /**
   * The counts, and in the order of adding the first `limit` tasks of each state: 100.
   * @param {TaskSelection} [selection]
   * @returns {Live<TaskList>}
   */
  watch(selection) {
    return this.follow("tasks.list", { ...selection }, (list) => {
      expect(list, { docs: Array.isArray, counts: isObject, more: flag }, "a list of tasks");
      const tasks = list.docs.map(decodeRecord);
      return { tasks, counts: decodeRecord(list.counts), hasMore: list.more };
    });
  }

  /** @type {(title: string, fields?: TaskFields & Partial<Pick<Task, "id" | "assignee" | "maxAttempts">> & CallOptions) => Promise<Task>} */
  add = (title, { optimistic, ...fields } = {}) =>
    this.#change("add", { task: onWire({ ...fields, title }), optimistic });

  /** @type {(id: string, fields: TaskFields & CallOptions) => Promise<Task>} */
  update = (id, fields) => this.#change("update", { ...fields, id });

  /** @type {(id: string, assignee: string | null, options?: CallOptions) => Promise<Task>} */
  assign = (id, assignee, options) => this.#change("assign", { ...options, id, assignee });

  /** @type {(id: string, reason?: string, options?: CallOptions) => Promise<Task>} */
  skip = (id, reason, options) => this.#change("skip", { ...options, id, reason });

  /** @type {(id: string, reason?: string, options?: CallOptions) => Promise<Task>} */
  cancel = (id, reason, options) => this.#change("cancel", { ...options, id, reason });

  /** @type {(id: string, comment: string, options?: CallOptions) => Promise<Task>} */
  reopen = (id, comment, options) => this.#change("reopen", { ...options, id, comment });

  /** @type {(id: string, options?: CallOptions) => Promise<boolean>} */
  delete = (id, options) => this.tell("tasks.delete", { id }, options);

  /** @type {(verb: string, args: object) => Promise<Task>} */
  async #change(verb, args) {
    return decodeRecord(await this.tell(`tasks.${verb}`, args));
  }
}

/** @typedef {{turns: Turn[], hasMore: boolean}} Turns */

/** One conversation of an Episodes block. */
export class Conversation extends Block {
  #conversation;

  /**
   * @param {Store<any>} store
   * @param {string} conversation
   * @param {BlockOptions} [options]
   */
  constructor(store, conversation, options) {
    super(store, options);
    this.#conversation = conversation;
  }

  /**
   * The last `limit` turns, oldest first. `loadMore` adds as many again.
   * @returns {Live<Turns> & {loadMore: () => void}}
   */
  watch({ limit = 50 } = {}) {
    let wanted = limit;
    const topic = () =>
      this.topic("episodes.recent", { conversation: this.#conversation, limit: wanted });
    const live = new Live(this.session, topic(), (use) => {
      const recent = use(topic());
      if (recent === undefined) return undefined;
      expect(recent, { docs: Array.isArray, more: flag }, "a conversation");
      return { turns: recent.docs.map(decodeRecord), hasMore: recent.more };
    });
    const loadMore = () => {
      const { data } = live.state;
      if (data?.hasMore) wanted = data.turns.length + limit;
      live.refresh()?.();
    };
    return Object.assign(live, { loadMore });
  }

  /**
   * Add a turn with the role "user", spoken by the token's user, or else in its name.
   * @type {(content: string, options?: CallOptions) => Promise<Turn>}
   */
  say = (content, options) =>
    this.tell("episodes.say", { conversation: this.#conversation, content }, options).then(
      decodeRecord,
    );
}

const TAIL = {
  text,
  restarted: flag,
  offset: whole,
  take: text,
  state: text,
  error: nullable(text),
};

export class Stream extends Block {
  /**
   * The text so far. The subscription moves on past what it has, so that is not sent again.
   * @returns {Live<Output>}
   */
  watch() {
    /** @type {(offset: number, take: string, before: string) => {topic: string, before: string}} */
    const placeAt = (offset, take, before) => ({
      topic: this.topic("stream.read", { offset, take }),
      before,
    });
    let place = placeAt(0, "", "");
    let next = place;
    return new Live(this.session, place.topic, (use) => {
      // The last place serves until the next one has answered, so no news waits for a round trip.
      if (use(next.topic) !== undefined) place = next;
      const tail = use(place.topic);
      if (tail === undefined) return undefined;
      expect(tail, TAIL, "a stream's text");
      const all = tail.restarted ? tail.text : place.before + tail.text;
      if (next === place && (tail.text || tail.restarted)) {
        next = placeAt(tail.offset, tail.take, all);
        use(next.topic);
      }
      return { text: all, state: tail.state, error: tail.error };
    });
  }
}
