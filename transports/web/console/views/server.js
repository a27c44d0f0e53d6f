/** The server's connections, subscriptions and latency. The console's own are left out. */

import { paced } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { duration, latency, pathName, short, whole } from "../core/format.js";
import { lineChart } from "../ui/charts.js";
import { card, loaded, page, scroll, stats, when } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { SECONDS, gauge, latest, merged, quantile, quantiles, rate, sum } from "./samples.js";

/** @import {Figures, Histogram} from "./samples.js" */

/**
 * @typedef {{key: string, address: string, since: number, subscriptions: number, calls: number}} Client
 * @typedef {{function: string, namespace: import("../core/route.js").Path | null, subscribers: number, runs: number, seconds: number}} Subscribed
 */

const ticks = [`${SECONDS}s ago`, `${SECONDS / 2}s`, "now"];
const callsOf = (/** @type {Figures} */ figures) => Object.values(figures.calls);

export function changesChart() {
  const series = [{ name: "Changes", points: rate((figures) => figures.changes) }];
  return lineChart({ label: "Changes a second", series, format: short, ticks });
}

export function serverPage() {
  const hint = span("hint", "Prometheus reads the same figures at ", h("code", null, "/metrics"));
  return page("Server", hint, loaded({ data: latest }, draw));
}

/** @param {Figures} figures */
function draw(figures) {
  const activity = paced("devtools.connections").data;
  const traffic = [
    { name: "Calls", points: rate((each) => sum(merged(callsOf(each)))) },
    { name: "Changes", points: rate((each) => each.changes) },
    { name: "Updates", points: rate((each) => each.updates) },
    { name: "Errors", points: rate((each) => sum(Object.values(each.errors))) },
  ];
  const audience = [
    { name: "Connections", points: gauge((each) => each.connections) },
    { name: "Subscriptions", points: gauge((each) => each.subscriptions) },
  ];
  return scroll(
    stats(
      ["Connections", whole(figures.connections)],
      ["Subscriptions", whole(figures.subscriptions), `${whole(figures.queries)} distinct`],
      [
        "Calls",
        whole(sum(merged(callsOf(figures)))),
        `${whole(sum(Object.values(figures.errors)))} failed`,
      ],
      ["Up for", duration((figures.at - figures.started) * 1000)],
    ),
    div(
      "halves",
      card(
        "Traffic",
        "a second",
        lineChart({ label: "Traffic", series: traffic, format: short, ticks }),
      ),
      card("Call latency", null, latencies("Call latency", callsOf)),
      card(
        "Clients",
        null,
        lineChart({ label: "Clients", series: audience, format: short, ticks }),
      ),
      card(
        "Time to update subscriptions",
        null,
        latencies("Update latency", (each) => [each.rounds]),
      ),
    ),
    card("Functions", "since the start", functions(Object.entries(figures.calls))),
    card("Live queries", "the costliest first", activity && queries(activity.queries)),
    card("Connections", null, activity && connections(activity.connections)),
  );
}

/** @type {(label: string, read: (figures: Figures) => Histogram[]) => import("../core/dom.js").Tag} */
function latencies(label, read) {
  const series = [50, 95, 99].map((rank) => ({
    name: `p${rank}`,
    points: quantiles(read, rank / 100),
  }));
  return lineChart({ label, series, format: latency, ticks, idle: 0.002 });
}

/** @param {[string, Histogram][]} calls */
function functions(calls) {
  if (!calls.length)
    return div(
      "none",
      "No client has called this server. Calls in its own process do not pass through it.",
    );
  /** @type {(share: number) => (call: [string, Histogram]) => string} */
  const at =
    (share) =>
    ([, { counts }]) =>
      latency(quantile(counts, share) ?? 0);
  return table(
    "Functions",
    calls,
    [
      { title: "Function", look: "key main", cell: ([name]) => name },
      { title: "Calls", look: "number", cell: ([, { counts }]) => whole(sum(counts)) },
      {
        title: "Mean",
        look: "number",
        cell: ([, { counts, seconds }]) => latency(seconds / sum(counts)),
      },
      { title: "p50", look: "number", cell: at(0.5) },
      { title: "p99", look: "number", cell: at(0.99) },
    ],
    { key: ([name]) => name },
  );
}

/** @param {Subscribed[]} all */
function queries(all) {
  if (!all.length) return div("none", "No client is subscribed to anything.");
  return table(
    "Live queries",
    all,
    [
      { title: "Function", look: "key", cell: (query) => query.function },
      {
        title: "Namespace",
        look: "main",
        cell: ({ namespace }) => namespace && pathName(namespace),
      },
      { title: "Subscribers", look: "number", cell: (query) => whole(query.subscribers) },
      { title: "Runs", look: "number", cell: (query) => whole(query.runs) },
      { title: "Time in all", look: "number", cell: (query) => latency(query.seconds) },
    ],
    { key: (query) => query.function },
  );
}

/** @param {Client[]} all */
function connections(all) {
  if (!all.length) return div("none", "No client is connected.");
  return table(
    "Connections",
    all,
    [
      { title: "Address", look: "key", cell: (client) => client.address },
      { title: "Key", look: "main", cell: (client) => client.key },
      { title: "Subscriptions", look: "number", cell: (client) => whole(client.subscriptions) },
      { title: "Calls under way", look: "number", cell: (client) => whole(client.calls) },
      { title: "Connected", look: "number", cell: (client) => when(client.since * 1000) },
    ],
    { key: (client) => client.address },
  );
}
