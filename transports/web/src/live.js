/** A result that stays current. */

import { Closed, CruxError, InvalidInput } from "./errors.js";
import { isObject, share, stringify } from "./json.js";
import { Signal, guarded } from "./signal.js";

/**
 * `data` is undefined until there is a result, so a missing document, which is null, differs.
 * @template T
 * @typedef {{status: "loading", data: undefined, error: undefined}
 *   | {status: "ready", data: T, error: undefined}
 *   | {status: "error", data: undefined, error: CruxError}} LiveState
 */

/**
 * Subscribes to a topic and gives its result: undefined while there is none, and an error thrown.
 * @typedef {(topic: string) => any} Use
 */

/** @type {LiveState<never>} */
export const LOADING = Object.freeze({ status: "loading", data: undefined, error: undefined });

/**
 * A function and its arguments, as a frame holds them.
 * @type {(name: string, args: unknown) => string}
 */
export function topicOf(name, args) {
  if (typeof name !== "string") throw new InvalidInput("a function's name must be a string");
  if (!isObject(args)) throw new InvalidInput(`the arguments of ${name} must be one plain object`);
  return `"function":${stringify(name)},"args":${stringify(args, "arguments", { times: true })}`;
}

/**
 * It costs nothing until it has a listener, and those of the same query share one subscription.
 * @template T
 * @extends {Signal<LiveState<T>>}
 */
export class Live extends Signal {
  #session;
  #read;
  #listeners = 0;
  /** @type {Map<string, import("./session.js").Subscription>} */
  #held = new Map();
  /** @type {LiveState<T>} The server's word, without guesses. */
  #confirmed = LOADING;

  /**
   * @internal
   * @param {import("./session.js").Session} session
   * @param {string} key
   * @param {(use: Use) => T | undefined} read While it gives undefined, the last result stands.
   */
  constructor(session, key, read) {
    super(LOADING);
    /** Equal for two of the same query. */
    this.key = key;
    this.#session = session;
    this.#read = read;
  }

  /** @internal */
  get session() {
    return this.#session;
  }

  get state() {
    if (!this.#listeners) this.refresh(); // another's subscription may have the result
    return super.state;
  }

  /** @param {(state: LiveState<T>) => void} listener */
  subscribe(listener) {
    if (!this.#listeners++) {
      this.#session.watchers.add(this);
      this.refresh();
    }
    /** @type {(() => void) | null} */
    let stop = super.subscribe(listener);
    return () => {
      if (!stop) return;
      stop();
      stop = null;
      if (--this.#listeners) return;
      this.#session.watchers.delete(this);
      this.#hold(new Map());
    };
  }

  /**
   * The first result that `wanted` accepts.
   * @param {(data: T) => unknown} [wanted]
   * @returns {Promise<T>}
   */
  async until(wanted = () => true) {
    for await (const data of this) if (wanted(data)) return data;
    throw new Closed("the client is closed");
  }

  /**
   * The current result, then each new one. A slow loop skips to the newest.
   * @returns {AsyncGenerator<T, void>}
   */
  async *[Symbol.asyncIterator]() {
    let wake = () => {};
    const stop = this.subscribe(() => wake());
    try {
      for (let seen = /** @type {LiveState<T>} */ (LOADING); ;) {
        while (this.state === seen) await new Promise((resolve) => (wake = () => resolve(null)));
        seen = this.state;
        if (seen.error && seen.error === this.#session.failure && seen.error instanceof Closed)
          return;
        if (seen.error) throw seen.error;
        if (seen.status === "ready") yield seen.data;
      }
    } finally {
      stop();
    }
  }

  /** @internal */
  refresh() {
    this.#confirmed = this.#evaluate() ?? (this.#listeners ? this.#confirmed : LOADING);
    const shown = super.state;
    if (this.#confirmed.status !== "ready") {
      const { code, message } = this.#confirmed.error ?? {};
      const same = code && code === shown.error?.code && message === shown.error.message;
      return same ? undefined : this.stage(this.#confirmed);
    }
    let { data } = this.#confirmed;
    for (const guesses of this.#session.guesses.values()) {
      for (const { key, update } of guesses)
        if (key === this.key) guarded(() => (data = update(data)));
    }
    return this.stage(share(shown, { ...this.#confirmed, data }));
  }

  /** @returns {LiveState<T> | undefined} */
  #evaluate() {
    const session = this.#session;
    const used = new Map();
    /** @type {Use} */
    const use = (topic) => {
      if (this.#listeners) used.set(topic, session.subscribe(topic, this));
      const result = session.subscriptions.get(topic)?.result;
      if (result?.error) throw result.error;
      return result?.value;
    };
    try {
      if (session.failure) throw session.failure;
      const data = this.#read(use);
      return data === undefined ? undefined : { status: "ready", data, error: undefined };
    } catch (error) {
      if (error instanceof CruxError) return { status: "error", data: undefined, error };
      throw error;
    } finally {
      this.#hold(used);
    }
  }

  /** @param {Map<string, import("./session.js").Subscription>} used */
  #hold(used) {
    for (const [topic, subscription] of this.#held) {
      if (!used.has(topic)) this.#session.unsubscribe(subscription, this);
    }
    this.#held = used;
  }
}
