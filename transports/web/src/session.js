/**
 * The client's side of the protocol: calls in flight, subscriptions, and what a reconnect repeats.
 * It has no socket and no timer: it is told what happened, and when.
 */

import { LimitExceeded, OutcomeUnknown, Unavailable, errorOf } from "./errors.js";
import { patched } from "./frames.js";
import { randomName, share } from "./json.js";

const FRAME_BYTES = 64 * 1024 * 1024;
const WAITING_CALLS = 100_000;
const MOST_SENDS = 20; // so that a call which itself breaks the connection does not hold up the rest

/**
 * @typedef {import("./errors.js").CruxError} CruxError
 * @typedef {{value?: any, error?: CruxError}} Result
 * @typedef {{key: string, update: (data: any) => any}} Guess An optimistic change to a live result.
 *
 * @typedef {object} Watcher
 * @property {string} key
 * @property {() => (() => void) | undefined} refresh Reads anew; gives what tells its listeners.
 *
 * @typedef {object} Subscription
 * @property {number} id
 * @property {string} topic The function and its arguments, as a frame holds them.
 * @property {Set<Watcher>} watchers
 * @property {Result} [latest] What edits apply to.
 * @property {Result} [result] What watchers may see.
 *
 * @typedef {object} Question
 * @property {string} fields
 * @property {string | null} slot Only a call that may write has one.
 * @property {number} askedAt
 * @property {number | null} sentAt
 * @property {number} sends
 * @property {(result: Result) => void} settle
 */

export class Session {
  /** @type {CruxError | null} Set once there will never be another connection. */
  failure = null;
  /** @type {Map<string, Subscription>} */
  subscriptions = new Map();
  /** @type {Map<number, Guess[]>} By call, oldest first. */
  guesses = new Map();
  /** @type {Set<Watcher>} */
  watchers = new Set();

  /** @type {((frame: string) => void) | null} Null while there is no connection. */
  #send = null;
  /** @type {Map<number, Question>} */
  #questions = new Map();
  /** @type {Map<number, Subscription>} */
  #byId = new Map();
  /** @type {Set<number>} What must be heard of before results are shown again. */
  #awaited = new Set();
  /** @type {Set<Subscription>} */
  #changed = new Set();
  /** @type {Set<number>} Calls whose guesses go when results are next shown. */
  #landed = new Set();
  /** @type {string[]} */
  #freeSlots = [];
  /** @type {string | undefined} */
  #identity;
  #partial = false;
  #lastId = 0;
  #lostAt = -Infinity;
  #name = randomName();

  /**
   * @param {string} topic
   * @param {{now: number, mayWrite: boolean, guesses?: Guess[]}} options
   * @returns {Promise<unknown>}
   */
  call(topic, { now, mayWrite, guesses = [] }) {
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure;
      if (this.#questions.size >= WAITING_CALLS) {
        throw new LimitExceeded(`${WAITING_CALLS} calls are waiting; use batches`);
      }
      const id = ++this.#lastId;
      const slot = mayWrite ? (this.#freeSlots.pop() ?? `${this.#name}-${id}`) : null;
      let fields = `"type":"call","id":${id},${topic}`;
      if (slot) fields += `,"once":["${slot}",${id}],"ordered":true`;
      if (guesses.length) fields += `,"optimistic":true`;
      if (fields.length > FRAME_BYTES / 3 && new Blob([fields]).size > FRAME_BYTES - 32) {
        throw new LimitExceeded(`the request is over ${FRAME_BYTES} bytes; use smaller batches`);
      }
      const settle = (/** @type {Result} */ { value, error }) =>
        error ? reject(error) : resolve(value);
      const question = { fields, slot, askedAt: now, sentAt: null, sends: 0, settle };
      this.#questions.set(id, question);
      this.#ask(question, now);
      if (guesses.length) {
        this.guesses.set(id, guesses);
        this.#tell(this.#guessedAt(guesses));
      }
    });
  }

  /** @type {(topic: string, watcher: Watcher) => Subscription} */
  subscribe(topic, watcher) {
    let subscription = this.subscriptions.get(topic);
    if (!subscription) {
      subscription = { id: ++this.#lastId, topic, watchers: new Set() };
      this.subscriptions.set(topic, subscription);
      this.#byId.set(subscription.id, subscription);
      this.#subscribe(subscription);
    }
    subscription.watchers.add(watcher);
    return subscription;
  }

  /** @type {(subscription: Subscription, watcher: Watcher) => void} */
  unsubscribe(subscription, watcher) {
    const { id, topic, watchers } = subscription;
    watchers.delete(watcher);
    // Not at once: a view that is mounted again, as under StrictMode, keeps its result.
    queueMicrotask(() => {
      if (watchers.size || !this.#byId.delete(id)) return;
      this.subscriptions.delete(topic);
      this.#send?.(`{"type":"unsubscribe","id":${id}}`);
      if (this.#awaited.delete(id)) this.#show();
    });
  }

  /**
   * Subscribe again, then repeat in order whatever was not answered.
   * @type {(welcome: import("./frames.js").Welcome, send: (frame: string) => void, now: number) => void}
   */
  connected({ identity, resend_window: window }, send, now) {
    if (this.#identity !== undefined && this.#identity !== identity) {
      this.#giveUp((question) => !!question.slot, "the new token is another caller's");
    }
    this.#giveUp(
      ({ slot, sentAt }) => !!slot && sentAt !== null && now - sentAt > window,
      "it is too late to send it again",
    );
    this.#giveUp(
      ({ sends }) => sends >= MOST_SENDS,
      `the connection was lost on all of ${MOST_SENDS} tries`,
    );
    this.#identity = identity;
    this.#send = send;
    this.#partial = false;
    // A guess that was sent may be in the new results already, so its answer is awaited too.
    const sent = [...this.guesses.keys()].filter((id) => this.#questions.get(id)?.sends);
    this.#awaited = new Set([...this.#byId.keys(), ...sent]);
    for (const subscription of this.#byId.values()) this.#subscribe(subscription);
    for (const question of this.#questions.values()) this.#ask(question, now);
  }

  /** @param {number} now */
  disconnected(now) {
    if (this.#send) this.#lostAt = now;
    this.#send = null;
  }

  /**
   * Give up on the calls that have waited too long for a connection.
   * @type {(now: number, timeout: number, cause: string) => void}
   */
  expire(now, timeout, cause) {
    if (this.#send) return;
    this.#giveUp(({ askedAt }) => now - Math.max(askedAt, this.#lostAt) >= timeout, cause);
  }

  /** The server closed the connection over a frame's size, so it has not read the largest. */
  tooLarge() {
    const sent = [...this.#questions].filter(([, question]) => question.sends);
    const [largest] = sent.sort(([, a], [, b]) => b.fields.length - a.fields.length);
    if (largest) this.#answer(largest[0], { error: new LimitExceeded("the request is too large") });
  }

  /** @param {CruxError} error */
  fail(error) {
    this.failure ??= error;
    this.#send = null;
    this.#giveUp(() => true, error.message, error);
    this.#tell(this.watchers);
  }

  /** @param {import("./frames.js").Frame} frame */
  receive(frame) {
    switch (frame.type) {
      case "result":
        return this.#answer(frame.id, { value: frame.value });
      case "error":
        if (frame.id === null) throw errorOf(frame.error);
        return this.#answer(frame.id, { error: errorOf(frame.error) });
      case "applied":
        return void this.#landed.add(frame.id);
      case "update":
        for (const outcome of frame.results ?? []) this.#apply(outcome);
        this.#partial = frame.more ?? false;
        return this.#show();
      case "ping":
        return this.#send?.('{"type":"pong"}');
    }
  }

  /** @type {(question: Question, now: number) => void} */
  #ask(question, now) {
    if (!this.#send) return;
    question.sentAt ??= now;
    this.#send(`{${question.fields}${question.sends++ ? ',"resent":true' : ""}}`);
  }

  /** @param {Subscription} subscription */
  #subscribe({ id, topic }) {
    this.#send?.(`{"type":"subscribe","id":${id},${topic}}`);
  }

  /** @type {(id: number, result: Result) => void} */
  #answer(id, result) {
    const question = this.#questions.get(id);
    if (!question) return;
    this.#questions.delete(id);
    if (question.slot) this.#freeSlots.push(question.slot);
    if (this.guesses.has(id)) this.#landed.add(id);
    this.#awaited.delete(id);
    this.#show();
    question.settle(result);
  }

  /** @param {import("./frames.js").Outcome} outcome */
  #apply({ id, value = null, edits, error }) {
    const subscription = this.#byId.get(id);
    if (!subscription) return;
    const last = subscription.latest?.value;
    subscription.latest = error
      ? { error: errorOf(error) }
      : { value: edits ? patched(last, value, edits) : share(last, value) };
    this.#awaited.delete(id);
    this.#changed.add(subscription);
  }

  /** Let watchers see new results, unless others of the same moment are yet to come. */
  #show() {
    if (this.#awaited.size || this.#partial) return;
    const due = [...this.#landed].flatMap((id) => this.#dropGuesses(id));
    for (const subscription of this.#changed) {
      subscription.result = subscription.latest;
      for (const watcher of subscription.watchers) due.push(watcher);
    }
    this.#changed.clear();
    this.#landed.clear();
    this.#tell(due);
  }

  /** @param {Iterable<Watcher>} watchers All read before any listener runs, so that they agree. */
  #tell(watchers) {
    for (const notify of [...new Set(watchers)].map((watcher) => watcher.refresh())) notify?.();
  }

  /** @param {Guess[]} guesses */
  #guessedAt(guesses) {
    return [...this.watchers].filter(({ key }) => guesses.some((guess) => guess.key === key));
  }

  /** @param {number} id */
  #dropGuesses(id) {
    const guesses = this.guesses.get(id);
    this.guesses.delete(id);
    return guesses ? this.#guessedAt(guesses) : [];
  }

  /** @type {(due: (question: Question) => boolean, cause: string, error?: CruxError) => void} */
  #giveUp(due, cause, error) {
    for (const [id, question] of [...this.#questions]) {
      if (!due(question)) continue;
      this.#questions.delete(id); // its slot is never used again, since the write may yet land
      this.#awaited.delete(id);
      this.#tell(this.#dropGuesses(id));
      const unknown = question.slot && question.sentAt !== null;
      question.settle({
        error: unknown
          ? new OutcomeUnknown(`the call was sent and never answered: ${cause}`)
          : (error ?? new Unavailable(cause)),
      });
    }
  }
}
