import assert from "node:assert/strict";
import { test } from "node:test";

import * as crux from "./site.mjs";
import { eventually, history, open, python, random } from "./site.mjs";

test("loading differs from missing, and a client reads its own writes", async (t) => {
  const notes = open(t).namespace("own");
  const live = notes.watchDoc("a");
  const seen = history(live, ({ status, data }) => [status, data && data.value.n]);
  await live.until();
  await notes.set("a", { n: 1 });
  assert.equal(live.state.data.value.n, 1);
  await python(`site.clock.advance(1); store.namespace("own").delete("a")`);
  await live.until((doc) => !doc);
  assert.deepEqual(seen, [
    ["loading", undefined],
    ["ready", null],
    ["ready", 1],
    ["ready", null],
  ]);
});

test("results advance together", async (t) => {
  const bank = open(t).namespace("bank");
  await python(`store.namespace("bank").set_many({"a": {"n": 0}, "b": {"n": 0}})`);
  const [a, b] = [bank.watchDoc("a"), bank.watchDoc("b")];
  [a, b].forEach((live) => history(live));
  await Promise.all([a.until(), b.until()]);
  const sums = history(a, ({ data }) => (data ? data.value.n + b.state.data.value.n : 0));
  await python(`
    for n in range(1, 101):
        store.namespace("bank").set_many({"a": {"n": n}, "b": {"n": -n}})`);
  await a.until((doc) => doc.value.n === 100);
  assert.deepEqual(new Set(sums), new Set([0]));
});

test("one query has one subscription, which ends with its last listener", async (t) => {
  const client = open(t);
  const types = () => client.frames.sent.map((frame) => frame.type).slice(1);
  const first = client.watchList({ prefix: "x", limit: 5 });
  first.subscribe(() => {})(); // as StrictMode does
  const stop = first.subscribe(() => {});
  await first.until();
  assert.equal(client.watchList({ limit: 5, prefix: "x" }).state.status, "ready");
  assert.deepEqual(types(), ["subscribe"]);
  stop();
  stop();
  await eventually(() => types().length === 2);
  assert.deepEqual([types()[1], first.state.status], ["unsubscribe", "loading"]);
});

test("a big list comes as edits, and the documents that stay are the same objects", async (t) => {
  await python(
    `store.namespace("big").set_many({f"k{n:03}": {"text": "x" * 200} for n in range(200)})`,
  );
  const client = open(t);
  const live = client.namespace("big").watchList({ limit: 500 });
  history(live);
  const before = await live.until();
  await python(`store.namespace("big").set("k050a", {})`);
  const after = await live.until((page) => page.docs.length === 201);
  assert(before.docs.every((doc) => after.docs.includes(doc)));
  assert(client.frames.received.at(-1).length < 500);
});

test("so are those of a small list, which comes whole", async (t) => {
  const small = open(t).namespace("small");
  await small.set("b", {});
  const live = small.watchList();
  history(live);
  const [b] = (await live.until()).docs;
  await small.set("a", {});
  assert.equal(live.state.data.docs[1], b);
});

test("a query that fails is an error state, and a closed client ends a loop", async (t) => {
  const client = open(t);
  await assert.rejects(client.watch("step", { at: "x", n: 1 }).until(), crux.UsageError);
  await assert.rejects(
    client.watchList({ filter: { n: { $near: 1 } } }).until(),
    crux.InvalidInput,
  );
  for await (const count of client.namespace("none").watchCount()) {
    assert.equal(count, 0);
    client.close();
  }
  await assert.rejects(client.get("a"), crux.Closed);
});

test("an optimistic change shows at once, never twice, and is rolled back if refused", async (t) => {
  const client = open(t);
  const trail = client.watch("trail", { at: "guess" });
  const seen = history(trail);
  await trail.until();
  const step = (n) =>
    client.call(
      "step",
      { at: "guess", n },
      { optimistic: (change) => change(trail, (old) => [...old, n]) },
    );
  const steps = [...Array(30).keys()];
  const answers = steps.map(step);
  assert.deepEqual(trail.state.data, steps);
  await Promise.all(answers);
  assert.deepEqual(
    seen.slice(2),
    steps.map((n) => steps.slice(0, n + 1)),
  );

  const refused = step(-1);
  assert.equal(trail.state.data.at(-1), -1);
  await assert.rejects(refused, crux.Conflict);
  assert.deepEqual(trail.state.data, steps);

  seen.length = 0;
  await python(`proxy.cut_on_reply = b'"applied"'`);
  await step(30);
  assert.deepEqual(seen, [[...steps, 30]]);
});

test("loaded pages always equal the start of a fresh listing, and drop nothing", async (t) => {
  for (const orderBy of [null, "-n"]) {
    const [rows, pick] = [open(t).namespace("rows", `${orderBy}`), random(11)];
    const pages = rows.watchPages({ limit: 3, orderBy });
    history(pages);
    let shown = [];
    for (let round = 0; round < 60; round++) {
      const writes = Array.from({ length: 1 + pick(4) }, () => {
        const n = pick(90);
        return pick(4) ? { op: "set", key: `k${n}`, value: { n } } : { op: "delete", key: `k${n}` };
      });
      await rows.write(writes);
      if (!pick(5)) pages.loadMore();
      const all = (await rows.list({ orderBy })).docs.map((doc) => doc.key);
      const keys = () => pages.state.data?.docs.map((doc) => doc.key);
      await eventually(() => {
        const { hasMore, loadingMore } = pages.state.data ?? {};
        const kept = shown.every((key) => keys().includes(key) || !all.includes(key));
        const wanted = hasMore ? all.slice(0, keys().length) : all;
        return kept && !loadingMore && `${keys()}` === `${wanted}`;
      });
      shown = keys();
    }
    while (pages.state.data.hasMore) {
      pages.loadMore();
      await pages.until((data) => !data.loadingMore);
    }
    assert.deepEqual(pages.state.data.docs, (await rows.list({ orderBy })).docs);
  }
});
