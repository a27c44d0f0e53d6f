export { Blackboard, Conversation, Stream, Tasks, WorkingState } from "./blocks.js";
export { Client, connect } from "./client.js";
export { decodeDoc } from "./documents.js";
export * from "./errors.js";
export { parse, stringify } from "./json.js";
export { Live } from "./live.js";
export { LivePages } from "./pages.js";
export { Store } from "./store.js";

/**
 * @template [T=Record<string, any>]
 * @typedef {import("./documents.js").Doc<T>} Doc
 */
/**
 * @template [T=Record<string, any>]
 * @typedef {import("./documents.js").Hit<T>} Hit
 */
/**
 * @template [T=Record<string, any>]
 * @typedef {import("./documents.js").Page<T>} Page
 */
/**
 * @template T
 * @typedef {import("./live.js").LiveState<T>} LiveState
 */
/**
 * @template [Args=any]
 * @template [Result=any]
 * @template [Kind="query" | "mutation" | "action"]
 * @typedef {import("./client.js").Named<Args, Result, Kind>} Named
 */
/**
 * @typedef {import("./records.js").Output} Output
 * @typedef {import("./records.js").Task} Task
 * @typedef {import("./records.js").Turn} Turn
 * @typedef {import("./documents.js").Segment} Segment
 * @typedef {import("./link.js").ConnectionState} ConnectionState
 * @typedef {import("./link.js").Options} Options
 */
