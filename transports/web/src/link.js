/** The client's socket: it connects, keeps its token fresh, and connects again. */

import {
  Closed,
  CruxError,
  InvalidInput,
  ProtocolError,
  Unauthenticated,
  Unavailable,
  UsageError,
} from "./errors.js";
import { VERSION, decodeFrame } from "./frames.js";
import { share } from "./json.js";
import { Session } from "./session.js";
import { Signal } from "./signal.js";

// In seconds, as everywhere in Crux.
const FIRST_PAUSE = 0.05;
const LONGEST_PAUSE = 4;
const OPENING = 10;
const SILENT_BEATS = 3;
const REFUSED_TOKENS = 3;
const RENEW_AFTER = 0.7; // of a token's life
const TOO_LARGE = 1009; // a close code of RFC 6455's registry
const RENEWAL = 0; // the id of a renewal; the session's start at 1
const NO_KEYS =
  "whoever opens a page can read what it holds, so it takes a token that your backend mints, " +
  "never a key";

/**
 * @typedef {object} Options
 * @property {() => string | Promise<string>} [token] Gets a token from your backend. It is called
 *   again before each one expires.
 * @property {string} [key] A long-lived key, for code that runs on a server.
 * @property {number} [timeout] The seconds that a call waits for a connection: 30.
 * @property {any} [WebSocket] For a runtime that has none of its own.
 *
 * @typedef {object} ConnectionState
 * @property {"connecting" | "connected" | "reconnecting" | "closed"} status
 * @property {CruxError | null} error Why it is not connected, once that is known.
 * @property {boolean} writable Whether the key or token may write documents.
 * @property {Record<string, any> | null} principal Whom a space key or its token acts as.
 */

// The wall clock, since the monotonic one may stand still while a laptop sleeps.
export const now = () => Date.now() / 1000;

// Pages and their workers have a location, and servers' runtimes do not.
const inBrowser = () => !!globalThis.location;

export class Link {
  session = new Session();
  /** @type {Signal<ConnectionState>} */
  connection = new Signal(
    /** @type {ConnectionState} */ ({
      status: "connecting",
      error: null,
      writable: false,
      principal: null,
    }),
  );

  #url;
  #token;
  #timeout;
  #Socket;
  /** @type {string | undefined} */
  #secret;
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Set<any>} Those of this attempt to connect. */
  #timers = new Set();
  #attempt = 0;
  #pause = FIRST_PAUSE;
  #refusals = 0;
  #patience = SILENT_BEATS;
  #heard = false;
  #waiting = false;
  #expiring;

  /**
   * @param {string | URL} url
   * @param {Options} options
   */
  constructor(url, { token, key, timeout = 30, WebSocket = globalThis.WebSocket }) {
    if (key === undefined ? typeof token !== "function" : token || typeof key !== "string") {
      throw new InvalidInput("pass token, a function that gets one from your backend, or else key");
    }
    if (key !== undefined && inBrowser()) throw new UsageError(NO_KEYS);
    if (!(timeout > 0)) throw new InvalidInput("timeout must be a positive number of seconds");
    if (!WebSocket) {
      throw new UsageError("this runtime has no WebSocket; use Node 22, or pass one as an option");
    }
    this.#url = socketUrl(url);
    this.#token = token;
    this.#secret = key;
    this.#timeout = timeout;
    this.#Socket = WebSocket;
    this.#expiring = setInterval(
      () => {
        const cause = this.connection.state.error?.message ?? `${this.#url} has not answered`;
        this.session.expire(now(), timeout, cause);
      },
      Math.min(timeout / 4, 1) * 1000,
    );
    globalThis.addEventListener?.("online", this.#hurry);
    this.#open();
  }

  /** @param {CruxError} [error] */
  close(error = new Closed("the client is closed")) {
    if (this.session.failure) return;
    this.#hangUp();
    clearInterval(this.#expiring);
    globalThis.removeEventListener?.("online", this.#hurry);
    this.session.fail(error);
    this.#report({ status: "closed", error, writable: false });
  }

  #hurry = () => {
    if (this.#waiting) this.#open();
  };

  async #open() {
    const attempt = this.#hangUp();
    const limit = this.#after(Math.max(OPENING, this.#timeout), () =>
      this.#lose(new Unavailable(`${this.#secret ? this.#url : "the token"} took too long`)),
    );
    try {
      const secret = this.#secret ?? (await this.#newToken());
      if (attempt !== this.#attempt) return;
      this.#secret = secret;
      const socket = (this.#socket = /** @type {WebSocket} */ (new this.#Socket(this.#url)));
      socket.onopen = () =>
        socket.send(JSON.stringify({ type: "hello", protocol: VERSION, key: secret }));
      socket.onmessage = ({ data }) => {
        clearTimeout(limit);
        this.#receive(socket, data);
      };
      socket.onclose = ({ code }) => {
        if (code === TOO_LARGE) this.session.tooLarge();
        this.#lose(this.#unreachable());
      };
      // Node's socket does not close after it has failed to open.
      socket.onerror = () => socket.readyState || this.#lose(this.#unreachable());
    } catch (error) {
      if (attempt === this.#attempt) this.#lose(asCruxError(error));
    }
  }

  #unreachable() {
    // A browser hides why a socket was refused.
    const { status } = this.connection.state;
    const hint = "; is the server running, and does it allow this page's origin?";
    return new Unavailable(`cannot reach ${this.#url}${status === "connecting" ? hint : ""}`);
  }

  async #newToken() {
    let token;
    try {
      token = await this.#token?.();
    } catch (error) {
      if (error instanceof Unauthenticated) throw new SignedOut(error.message);
      throw new Unavailable(`cannot get a token: ${/** @type {any} */ (error)?.message ?? error}`);
    }
    if (typeof token !== "string") throw new InvalidInput("the token function must give a string");
    return token;
  }

  /** @type {(socket: WebSocket, data: string) => void} */
  #receive(socket, data) {
    this.#heard = true;
    try {
      const frame = decodeFrame(data);
      if (frame.type === "welcome") {
        this.#welcome(socket, frame);
      } else if (frame.type === "result" && frame.id === RENEWAL) {
        this.#renewWithin(socket, Number(frame.value));
      } else if (frame.type === "error" && frame.id === RENEWAL) {
        this.#lose(new Unavailable(frame.error.message)); // other rights take a new connection
      } else if (frame.type === "error" || this.connection.state.status === "connected") {
        this.session.receive(frame);
      } else {
        throw new ProtocolError(`${this.#url} did not answer as a Crux server does`);
      }
    } catch (error) {
      this.#lose(asCruxError(error));
    }
  }

  /** @type {(socket: WebSocket, welcome: import("./frames.js").Welcome) => void} */
  #welcome(socket, welcome) {
    const { heartbeat, expires_in: life, writable, principal = null } = welcome;
    if (life == null && inBrowser()) {
      throw new UsageError(`the token function gave a key: ${NO_KEYS}`);
    }
    this.#pause = FIRST_PAUSE;
    this.#refusals = 0;
    this.#listenForLife(socket, heartbeat, 0);
    if (life && this.#token) this.#renewWithin(socket, life);
    this.session.connected(welcome, (frame) => socket.send(frame), now());
    if (socket === this.#socket)
      this.#report({ status: "connected", error: null, writable, principal });
  }

  /** @type {(socket: WebSocket, heartbeat: number, silentBeats: number) => void} */
  #listenForLife(socket, heartbeat, silentBeats) {
    this.#heard = false;
    this.#after(heartbeat, () => {
      const silent = this.#heard ? 0 : silentBeats + 1;
      if (silent >= this.#patience) {
        // A script sees nothing of a frame until it is whole, so the silence may be a slow line's.
        this.#patience = Math.min(2 * this.#patience, 16 * SILENT_BEATS);
        return this.#lose(new Unavailable("the server has gone silent"));
      }
      socket.send('{"type":"pong"}'); // unasked, since the ping may be queued behind a long frame
      this.#listenForLife(socket, heartbeat, silent);
    });
  }

  /** @type {(socket: WebSocket, life: number) => void} */
  #renewWithin(socket, life) {
    this.#after(Math.max(life * RENEW_AFTER, FIRST_PAUSE), async () => {
      try {
        const key = await this.#newToken();
        if (socket !== this.#socket) return;
        this.#secret = key;
        socket.send(JSON.stringify({ type: "renew", id: RENEWAL, key }));
      } catch (error) {
        if (socket !== this.#socket) return;
        if (error instanceof Unavailable) this.#renewWithin(socket, life * (1 - RENEW_AFTER));
        else this.close(asCruxError(error));
      }
    });
  }

  /** @param {CruxError} error */
  #lose(error) {
    if (this.session.failure) return;
    const expired =
      this.#token && error instanceof Unauthenticated && !(error instanceof SignedOut);
    if (expired) this.#secret = undefined;
    if (expired ? ++this.#refusals > REFUSED_TOKENS : !(error instanceof Unavailable)) {
      return this.close(error);
    }
    this.#hangUp();
    this.#waiting = true;
    // At random, so that a restarted server's clients do not all return at once.
    this.#after((this.#pause * (1 + Math.random())) / 2, () => this.#open());
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE);
    const first = this.connection.state.status === "connecting";
    this.#report({ status: first ? "connecting" : "reconnecting", error });
  }

  /** End this attempt, and give the number of the next. */
  #hangUp() {
    const socket = this.#socket;
    this.#socket = null;
    this.#waiting = false;
    if (socket) {
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.onerror = () => {};
      socket.close();
    }
    this.#timers.forEach(clearTimeout);
    this.#timers.clear();
    this.session.disconnected(now());
    return ++this.#attempt;
  }

  /** @type {(seconds: number, work: () => void) => any} */
  #after(seconds, work) {
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      work();
    }, seconds * 1000);
    this.#timers.add(timer);
    return timer;
  }

  /** @param {Partial<ConnectionState>} change */
  #report(change) {
    const { state } = this.connection;
    this.connection.stage(share(state, { ...state, ...change }))?.();
  }
}

/** The token function said so itself, so there is no point in asking it again. */
class SignedOut extends Unauthenticated {}

/** @param {unknown} error */
function asCruxError(error) {
  return error instanceof CruxError ? error : new CruxError(`${error}`);
}

/** @param {string | URL} address */
function socketUrl(address) {
  let url;
  try {
    url = new URL(address, globalThis.location?.href);
  } catch {}
  if (!address || !url || !/^(http|ws)s?:$/.test(url.protocol)) {
    throw new InvalidInput(
      `a server's URL looks like ws://localhost:8765 or /crux, not ${address}`,
    );
  }
  if (url.search || url.username || url.password) {
    throw new InvalidInput("a server's URL takes no query or password, which logs keep");
  }
  const path = url.pathname.replace(/\/+$/, "").replace(/\/ws$/, "");
  return `${url.protocol.replace("http", "ws")}//${url.host}${path}/ws`;
}
