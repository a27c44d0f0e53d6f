/** A connection to a Crux server. */

import { Link } from "./link.js";
import { topicOf } from "./live.js";
import { Store, send, watch } from "./store.js";

/** @import {Live} from "./live.js" */
/** @import {CallOptions} from "./store.js" */

/**
 * A function's name. Those that `crux codegen` writes also tell the compiler its types.
 * @template [Args=any]
 * @template [Result=any]
 * @template [Kind="query" | "mutation" | "action"]
 * @typedef {string & {readonly types?: {kind: Kind, args: Args, result: Result}}} Named
 */

/**
 * The arguments may be left out if none is required.
 * @template Args
 * @template {unknown[]} [Rest=[]]
 * @typedef {{} extends Args ? [args?: Args, ...Rest] : [args: Args, ...Rest]} Arguments
 */

/** The root namespace, and the server's functions by name. */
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
   * @template [Args=any]
   * @template [Result=any]
   * @param {Named<Args, Result>} name
   * @param {Arguments<NoInfer<Args>, [options?: CallOptions]>} rest
   * @returns {Promise<Result>}
   */
  async call(name, ...rest) {
    return send(this.session, topicOf(name, rest[0] ?? {}), rest[1] ?? {});
  }

  /**
   * Keep a query's result current.
   * @template [Args=any]
   * @template [Result=any]
   * @param {Named<Args, Result, "query">} name
   * @param {Arguments<NoInfer<Args>>} rest
   * @returns {Live<Result>}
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
 * @param {string | URL} url The server's address, or in a browser its path, such as "/crux".
 * @param {import("./link.js").Options} options
 * @returns {Client}
 */
export function connect(url, options) {
  return new Client(new Link(url, options ?? {}));
}
