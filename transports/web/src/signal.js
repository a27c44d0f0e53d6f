/**
 * A state that changes. `subscribe` suits React's `useSyncExternalStore` and Svelte's stores.
 * @template S
 */
export class Signal {
  /** @type {Set<{listener: (state: S) => void}>} */
  #listeners = new Set();
  #state;

  /** @param {S} state */
  constructor(state) {
    this.#state = state;
  }

  /** The same object until something changes. */
  get state() {
    return this.#state;
  }

  /**
   * Call `listener` with the state now, and with each new one.
   * @param {(state: S) => void} listener
   * @returns {() => void} Stops it.
   */
  subscribe(listener) {
    const entry = { listener };
    this.#listeners.add(entry);
    guarded(() => listener(this.#state));
    return () => void this.#listeners.delete(entry);
  }

  /**
   * Take a new state, and give what tells the listeners.
   * @internal
   * @param {S} state
   */
  stage(state) {
    if (state === this.#state) return undefined;
    this.#state = state;
    return () => {
      for (const entry of [...this.#listeners]) {
        // An earlier listener may have stopped this one, or have caused a newer state.
        if (this.#listeners.has(entry) && state === this.#state)
          guarded(() => entry.listener(state));
      }
    };
  }
}

/**
 * Run a user's callback. Its error is reported as uncaught, and stops nothing of the client's.
 * @param {() => void} callback
 */
export function guarded(callback) {
  try {
    callback();
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}
