/** React hooks. Each gives `{status, data, error}`, and all advance together, in one render. */

import {
  createContext,
  createElement,
  useCallback,
  useContext,
  useMemo,
  useState,
  useSyncExternalStore,
} from "react";

import { Blackboard, Conversation, Stream, Tasks, WorkingState } from "./blocks.js";
import { UsageError } from "./errors.js";
import { LOADING } from "./live.js";
import { Store } from "./store.js";

/** @import {Board, BlockOptions, TaskList, TaskSelection, Turns} from "./blocks.js" */
/** @import {Arguments, Client, Named} from "./client.js" */
/** @import {Doc, Hit, Page, Segment} from "./documents.js" */
/** @import {CruxError} from "./errors.js" */
/** @import {Live, LiveState} from "./live.js" */
/** @import {CallOptions, ListOptions, PagesOptions, SearchOptions} from "./store.js" */

/**
 * A namespace, or its path such as `["user", "kim"]`. With null a hook asks nothing, and is loading.
 * @template [T=any]
 * @typedef {Store<T> | readonly Segment[] | null} Place
 */

/**
 * @template B
 * @typedef {Omit<B, "watch" | "tell" | "follow" | "topic" | "session">} Writes
 */

const Context = createContext(/** @type {Client | null} */ (null));

/**
 * @param {{client: Client, children?: import("react").ReactNode}} props
 * @returns {import("react").ReactElement}
 */
export function CruxProvider({ client, children }) {
  return createElement(Context.Provider, { value: client }, children);
}

/** @returns {Client} */
export function useCrux() {
  const client = useContext(Context);
  if (!client) throw new UsageError("Crux's hooks work inside <CruxProvider client={…}>");
  return client;
}

/** @returns {import("./link.js").ConnectionState} */
export function useConnection() {
  const { connection } = useCrux();
  const subscribe = useCallback(connection.subscribe.bind(connection), [connection]);
  const read = () => connection.state;
  return useSyncExternalStore(subscribe, read, read);
}

/**
 * Any live result. It may be made anew in each render: the first of the same query is kept.
 * @template T
 * @param {Live<T> | null} live
 * @returns {LiveState<T>}
 */
export function useLive(live) {
  return useKept(live)[0];
}

/**
 * A named query. Pass "skip" for its arguments to ask nothing yet.
 * @template [Args=any]
 * @template [Result=any]
 * @param {Named<Args, Result, "query">} name
 * @param {Arguments<NoInfer<Args> | "skip">} rest
 * @returns {LiveState<Result>}
 */
export function useQuery(name, ...rest) {
  const client = useCrux();
  return useLive(rest[0] === "skip" ? null : client.watch(/** @type {string} */ (name), rest[0]));
}

/**
 * A named mutation or action. `error` is the last call's, which also rejects with it.
 * @template [Args=any]
 * @template [Result=any]
 * @param {Named<Args, Result>} name
 * @returns {{
 *   mutate: (...rest: Arguments<Args, [options?: CallOptions]>) => Promise<Result>,
 *   pending: boolean,
 *   error: CruxError | undefined,
 * }}
 */
export function useMutation(name) {
  const client = useCrux();
  const [{ calls, error }, setProgress] = useState({ calls: 0, error: undefined });
  const mutate = useCallback(
    (/** @type {any[]} */ ...[args, options]) => {
      setProgress(({ calls }) => ({ calls: calls + 1, error: undefined }));
      const answer = client.call(/** @type {string} */ (name), args, options);
      answer.then(
        () => setProgress((last) => ({ ...last, calls: last.calls - 1 })),
        (error) => setProgress(({ calls }) => ({ calls: calls - 1, error })),
      );
      return answer;
    },
    [client, name],
  );
  return { mutate, pending: calls > 0, error };
}

/**
 * `data` is undefined while it loads, and null if there is no such document.
 * @template [T=Record<string, any>]
 * @param {Place<T>} place
 * @param {string} key
 * @returns {LiveState<Doc<T> | null>}
 */
export function useDocument(place, key) {
  const store = useStore(place);
  return useLive(place && store.watchDoc(key));
}

/**
 * @template [T=Record<string, any>]
 * @param {Place<T>} place
 * @param {ListOptions} [options]
 * @returns {LiveState<Page<T>>}
 */
export function useList(place, options) {
  const store = useStore(place);
  return useLive(place && store.watchList(options));
}

/**
 * @template [T=Record<string, any>]
 * @param {Place<T>} place
 * @param {PagesOptions} [options]
 * @returns {LiveState<import("./pages.js").Pages<T>> & {loadMore: () => void}}
 */
export function usePaginatedList(place, options) {
  const store = useStore(place);
  const [state, pages] = useKept(place && store.watchPages(options));
  return { ...state, loadMore: pages?.loadMore ?? nothing };
}

/**
 * A blank text has no hits, and asks nothing of the server.
 * @template [T=Record<string, any>]
 * @param {Place<T>} place
 * @param {SearchOptions} options
 * @returns {LiveState<Hit<T>[]>}
 */
export function useSearch(place, options) {
  const store = useStore(place);
  const blank = options.text?.trim() === "" && !options.vector;
  const state = useLive(place && !blank ? store.watchSearch(options) : null);
  return place && blank ? NO_HITS : state;
}

/**
 * @template [T=Record<string, any>]
 * @param {Place} place
 * @param {BlockOptions} [options]
 * @returns {LiveState<Board<T>> & Writes<Blackboard<T>>}
 */
export function useBlackboard(place, { id } = {}) {
  /** @type {Blackboard<T>} */
  const board = useBlock(place, [id], (store) => new Blackboard(store, { id }));
  return { ...board, ...useLive(place && board.watch()) };
}

/**
 * @template [T=Record<string, any>]
 * @param {Place} place
 * @param {BlockOptions} [options]
 * @returns {LiveState<T | null> & Writes<WorkingState<T>>}
 */
export function useWorkingState(place, { id } = {}) {
  /** @type {WorkingState<T>} */
  const state = useBlock(place, [id], (store) => new WorkingState(store, { id }));
  return { ...state, ...useLive(place && state.watch()) };
}

/**
 * @param {Place} place
 * @param {BlockOptions & TaskSelection} [options]
 * @returns {LiveState<TaskList> & Writes<Tasks>}
 */
export function useTasks(place, { id, ...selection } = {}) {
  const tasks = useBlock(place, [id], (store) => new Tasks(store, { id }));
  return { ...tasks, ...useLive(place && tasks.watch(selection)) };
}

/**
 * @param {Place} place
 * @param {string} conversation
 * @param {BlockOptions & {limit?: number}} [options]
 * @returns {LiveState<Turns> & Writes<Conversation> & {loadMore: () => void}}
 */
export function useConversation(place, conversation, { id, limit } = {}) {
  const talk = useBlock(
    place,
    [id, conversation],
    (store) => new Conversation(store, conversation, { id }),
  );
  const [state, turns] = useKept(place && talk.watch({ limit }));
  return { ...talk, ...state, loadMore: turns?.loadMore ?? nothing };
}

/**
 * @param {Place} place
 * @param {BlockOptions} [options]
 * @returns {LiveState<import("./records.js").Output>}
 */
export function useStream(place, options) {
  const store = useStore(place);
  return useLive(place && new Stream(store, options).watch());
}

/** @type {LiveState<never[]>} */
const NO_HITS = { status: "ready", data: [], error: undefined };

function nothing() {}

/**
 * @template {Live<any>} L
 * @param {L | null} made
 * @returns {[LiveState<any>, L | null]}
 */
function useKept(made) {
  const live = useMemo(() => made, [made?.session, made?.key]);
  const subscribe = useCallback(
    (/** @type {() => void} */ listener) => live?.subscribe(listener) ?? nothing,
    [live],
  );
  const read = () => live?.state ?? LOADING;
  return [useSyncExternalStore(subscribe, read, () => LOADING), live];
}

/**
 * Without a place it gives one that refuses to be written to, where the root might not.
 * @type {(place: Place) => Store<any>}
 */
function useStore(place) {
  const client = useCrux();
  if (place instanceof Store) return place;
  if (place !== null && !Array.isArray(place)) {
    throw new UsageError('a hook takes a namespace first, such as ["user", "kim"], or null');
  }
  return client.namespace(...(place ?? [""]));
}

/**
 * The same handle from one render to the next, so that its methods can be dependencies.
 * @type {<B>(place: Place, names: unknown[], make: (store: Store<any>) => B) => B}
 */
function useBlock(place, names, make) {
  const store = useStore(place);
  return useMemo(() => make(store), [store.session, JSON.stringify(store.path), ...names]);
}
