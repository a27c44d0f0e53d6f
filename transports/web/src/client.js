/** A connection to a Crux server. */

import { Link } from "./link.js";
import { topicOf } from "./live.js";
import { Store, send, watch } from "./store.js";

/** @import {Live} from "./live.js" */
/** @import {CallOptions} from "./store.js" */

/**
 * The types of an app's functions, as `crux codegen` writes them.
 * @typedef {Record<string, {kind: string, args: any, result: any}>} Functions
 */

/**
 * The arguments may be left out if none is required.
 * @template Args
 * @template {unknown[]} [Rest=[]]
 * @typedef {{} extends Args ? [args?: Args, ...Rest] : [args: Args, ...Rest]} Arguments
 */

/**
 * @template {Functions} F
 * @template Kind
 * @typedef {{[N in keyof F]: Kind extends F[N]["kind"] ? N : never}[keyof F] & string} NameOf
 */

/**
 * The root namespace, and the server's functions by name.
 * @template {Functions} [F=Functions]
 */
export class Client extends Store {
  #link;

  /**
   * @internal
   * @param {Link} link
   */
  constructor(link) {
    super(link.session, []);
    this.#link = link;
    /** @readonly */
    this.connection = link.connection;
  }

  /**
   * Call a function, an app's or a built-in one. Arguments and result are as on the wire.
   * @template {keyof F & string} N
   * @param {N} name
   * @param {Arguments<F[N]["args"], [options?: CallOptions]>} rest
   * @returns {Promise<F[N]["result"]>}
   */
  async call(name, ...rest) {
    return send(this.session, topicOf(name, rest[0] ?? {}), rest[1] ?? {});
  }

  /**
   * Keep a query's result current.
   * @template {NameOf<F, "query">} N
   * @param {N} name
   * @param {Arguments<F[N]["args"]>} rest
   * @returns {Live<F[N]["result"]>}
   */
  watch(name, ...rest) {
    return watch(this.session, topicOf(name, rest[0] ?? {}));
  }

  /** End the connection. A write that has not been answered gets `OutcomeUnknown`. */
  close() {
    this.#link.close();
  }
}

/**
 * Give a client at once, and connect in the background, again whenever the connection is lost.
 * @template {Functions} [F=Functions]
 * @param {string | URL} url The server's address, or in a browser its path, such as "/crux".
 * @param {import("./link.js").Options} options
 * @returns {Client<F>}
 */
export function connect(url, options) {
  return new Client(new Link(url, options ?? {}));
}
