import assert from "node:assert/strict";
import { test } from "node:test";

import * as crux from "./site.mjs";
import { eventually, history, mint, open, python } from "./site.mjs";

const statuses = (client) => history(client.connection, (state) => state.status);
const changes = (seen) => seen.filter((status, at) => status !== seen[at - 1]);
const becomes = (client, status) => eventually(() => client.connection.state.status === status);

test("a restart is survived: results stay, then catch up, and a write waits", async (t) => {
  const client = open(t);
  const [seen, live] = [statuses(client), client.namespace("restart").watchCount()];
  const counts = history(live);
  await live.until();
  await python(`site.stop(); store.namespace("restart").set("a", {})`);
  await becomes(client, "reconnecting");
  const write = client.namespace("restart").set("b", {});
  await python(`site.running`);
  await write;
  assert.deepEqual(changes(seen), ["connecting", "connected", "reconnecting", "connected"]);
  assert.deepEqual([counts.slice(0, 2), counts.at(-1)], [[undefined, 0], 2]);
  assert(!counts.slice(1).includes(undefined));
});

test("a write whose answer is lost applies once, and an action is not run again", async (t) => {
  const client = open(t);
  await becomes(client, "connected");
  for (const n of [1, 2, 3]) {
    await python(n === 2 ? `proxy.cut_on_request = True` : `proxy.cut_on_reply = b'"result"'`);
    assert.equal(await client.call("step", { at: "once", n }), n);
  }
  await python(`proxy.cut_on_reply = b'"error"'`);
  await assert.rejects(client.call("broken"), crux.OutcomeUnknown);
});

test("with no server a call gives up, and its guess goes", async (t) => {
  const client = open(t, { key: process.env.CRUX_KEY, timeout: 0.2 });
  const live = client.namespace("away").watchCount();
  history(live);
  await live.until();
  await python(`proxy.refusing = True; proxy.cut()`);
  t.after(() => python(`proxy.refusing = False`));
  await becomes(client, "reconnecting");
  const write = client
    .namespace("away")
    .set("a", {}, { optimistic: (change) => change(live, (n) => n + 1) });
  assert.equal(live.state.data, 1);
  await assert.rejects(write, crux.Unavailable);
  assert.equal(live.state.data, 0);
});

test("a silent server is left for a new connection", async (t) => {
  await python(`limit("HEARTBEAT_SECONDS", 0.1)`);
  const client = open(t);
  await becomes(client, "connected");
  await python(`proxy.muted = True`);
  await becomes(client, "reconnecting");
  assert.match(client.connection.state.error.message, /silent/);
  await python(`limit("HEARTBEAT_SECONDS", 15); proxy.muted = False; proxy.cut()`);
  assert.equal(await client.get("nothing"), null);
});

test("a wrong key closes the client, and says so", async (t) => {
  const client = open(t, { key: "wrong" });
  await assert.rejects(client.watchCount().until(), crux.Unauthenticated);
  assert.equal(client.connection.state.status, "closed");
});

test("tokens are renewed on the same connection, though the backend fails at times", async (t) => {
  let asked = 0;
  const token = () =>
    ++asked === 3 ? Promise.reject(new Error("502")) : mint(`read=[("t",)], ttl=0.2`);
  const client = open(t, { token });
  const live = client.namespace("t").watchCount();
  const [counts, seen] = [history(live), statuses(client)];
  await eventually(() => asked > 4);
  await python(`store.namespace("t").set("a", {})`);
  await live.until((count) => count === 1);
  assert.deepEqual(
    [counts, seen],
    [
      [undefined, 0, 1],
      ["connecting", "connected"],
    ],
  );
  assert.equal(client.frames.sent.filter((frame) => frame.type === "subscribe").length, 1);
  await assert.rejects(client.namespace("t").set("b", {}), crux.PermissionDenied);
});

test("after sleeping past its token, a client gets another and loses no write", async (t) => {
  const client = open(t, { token: () => mint(`write=[("nap",)]`) });
  const live = client.namespace("nap").watchCount();
  const counts = history(live);
  await live.until();
  await python(`site.clock.advance(1000)`);
  await client.namespace("nap").set("a", {});
  assert.deepEqual(counts, [undefined, 0, 1]);
});

test("a token with other rights takes effect, and another caller's write is not resent", async (t) => {
  let scope = `write=[("one",)], ttl=0.2`;
  const client = open(t, { token: () => mint(scope) });
  const live = client.namespace("one").watchCount();
  history(live);
  await live.until();
  scope = `write=[("two",)]`;
  await eventually(() => live.state.error instanceof crux.PermissionDenied);
  await python(`proxy.muted = True`);
  const write = client.namespace("two").set("a", {});
  const refused = assert.rejects(write, crux.OutcomeUnknown);
  scope = `"someone else", write=[("two",)]`;
  await python(`site.clock.advance(1000); proxy.cut(); proxy.muted = False`);
  await refused;
});

test("revoking the minter, or signing out, closes the client and takes its results away", async (t) => {
  await python(`key, secret = site.keys.create("backend", namespaces=[("r",)])`);
  const token = await python(
    `result = crux.Keys(site.client(secret, site.running.url)).mint(read=[("r",)])`,
  );
  const client = open(t, { token: () => token });
  const live = client.namespace("r").watchCount();
  history(live);
  await live.until();
  await python(`site.keys.revoke(key.id)`);
  await becomes(client, "closed");
  assert.deepEqual([live.state.data, live.state.error.code], [undefined, "unauthenticated"]);

  const signedOut = open(t, { token: () => Promise.reject(new crux.Unauthenticated("sign in")) });
  await assert.rejects(signedOut.get("a"), /sign in/);
});
