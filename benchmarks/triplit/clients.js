// A writer and a subscriber, both Triplit's own client. For each document on stdin, prints the
// seconds until the write was acknowledged and the subscriber had it, and what the subscriber had.
import { createInterface } from "node:readline";
import { TriplitClient } from "@triplit/client";
import WebSocket from "ws";

globalThis.WebSocket ??= WebSocket;

const [serverUrl, token, collection, id] = process.argv.slice(2);
const options = { serverUrl, token, logLevel: "ERROR" };
const writer = new TriplitClient(options);
const subscriber = new TriplitClient(options);

let onValue = () => {};
await new Promise((onRemoteFulfilled, reject) => {
  const query = subscriber.query(collection).Id(id);
  subscriber.subscribe(query, ([value]) => onValue(value), reject, { onRemoteFulfilled });
});

for await (const line of createInterface({ input: process.stdin })) {
  const written = JSON.parse(line);
  const arrival = new Promise((resolve) => {
    onValue = (value) => value?.number === written.number && resolve(value);
  });
  const watchdog = setTimeout(() => process.exit(1), 60_000);
  const started = performance.now();
  // The client's quickest write: `writer.insert` waits 20 ms before it sends anything.
  const [{ id: _, ...value }] = await Promise.all([
    arrival,
    writer.http.insert(collection, { id, ...written }),
  ]);
  console.log(JSON.stringify([(performance.now() - started) / 1000, value]));
  clearTimeout(watchdog);
}
process.exit(0);
