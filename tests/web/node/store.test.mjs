import assert from "node:assert/strict";
import { test } from "node:test";

import * as crux from "./site.mjs";
import { open, python } from "./site.mjs";

test("documents are written and read as in Python", async (t) => {
  const notes = open(t).namespace("notes");
  assert.equal(await notes.get("a"), null);
  const doc = await notes.set("a", { text: "hi", gone: 1, skipped: undefined }, { ttl: 60 });
  assert.equal(doc.expiresAt - doc.createdAt, 60_000);
  assert.equal(await notes.setIfAbsent("a", {}), null);
  const patched = await notes.patch(
    "a",
    { n: 2n ** 64n },
    { unset: ["gone"], ifVersion: doc.version },
  );
  assert.deepEqual(patched.value, { text: "hi", n: 2n ** 64n });
  assert(await python(`result = store.namespace("notes").get("a").value["n"] == 2**64`));
  assert.equal((await notes.touch("a", null)).expiresAt, null);
  const [made, deleted] = await notes.write([
    { op: "set", key: "b", value: {}, ifAbsent: true },
    { op: "delete", key: "a" },
  ]);
  assert.deepEqual([made.key, deleted], ["b", true]);
  assert.deepEqual(await notes.getMany(["a", "b"]), [null, made]);
  assert.deepEqual(
    [await notes.delete("a"), await notes.clear(), await notes.count()],
    [false, 1, 0],
  );
});

test("lists page, filter by dates, and search", async (t) => {
  await python(`
    for n in range(25):
        value = {"n": n, "at": f"2026-01-{n + 1:02}T00:00:00Z"}
        store.namespace("many", "in").set(f"k{n}", value, text=f"word{n}", vector=[1, n])`);
  const many = open(t).namespace("many");
  const page = await many.list({ deep: true, orderBy: "-n", limit: 2 });
  assert.deepEqual(
    page.docs.map((doc) => [...doc.namespace, doc.key]),
    [
      ["in", "k24"],
      ["in", "k23"],
    ],
  );
  const all = [];
  for await (const doc of many.scan({ deep: true, orderBy: "n", limit: 10 })) all.push(doc.value.n);
  assert.deepEqual(all, [...Array(25).keys()]);
  assert.equal(
    await many.count({ deep: true, filter: { at: { $lt: new Date("2026-01-03T12:00Z") } } }),
    3,
  );
  assert.deepEqual(await many.namespaces(), [["in"]]);
  const [hit] = await many.search({ text: "word7", mode: "keyword", deep: true, explain: true });
  assert.deepEqual([hit.key, Object.keys(hit.explanation.terms)], ["k7", ["word7"]]);
  const [near] = await many.namespace("in").search({ vector: new Float32Array([1, 0]) });
  assert.deepEqual([near.key, near.score], ["k0", 1]);
});

test("a server's error arrives as its own class", async (t) => {
  const client = open(t);
  await assert.rejects(client.patch("nothing", {}), crux.NotFound);
  await assert.rejects(client.set("a", {}, { ifVersion: 9 }), crux.Conflict);
  await assert.rejects(client.set("a", [1]), crux.InvalidInput);
  await assert.rejects(client.list({ limt: 1 }), /unknown field `limt`/);
  await assert.rejects(client.list({ limit: 1e6 }), crux.LimitExceeded);
  await assert.rejects(client.call("broken"), crux.FunctionFailed);
  await assert.rejects(client.call("step", { at: "x", n: "many" }), /n: Input should be/);
});

test("what JSON would change is refused, with its place", async (t) => {
  const client = open(t);
  const circle = {};
  circle.self = circle;
  for (const [value, cause] of [
    [{ a: [1, NaN] }, /value\["a"\]\[1\] is NaN/],
    [{ a: [undefined] }, /of type undefined/],
    [{ a: new Map() }, /of type Map/],
    [{ a: new Date() }, /of type Date/],
    [{ a: () => {} }, /of type Function/],
    [{ a: "\ud83d" }, /lone surrogate/],
    [circle, /holds itself/],
  ]) {
    await assert.rejects(client.set("bad", value), cause);
  }
  await assert.rejects(client.set("bad", { text: "é".repeat(34e6) }), crux.LimitExceeded);
  assert.equal(await client.get("bad"), null);
});

test("a bad way to connect is named at once", () => {
  const key = "k";
  assert.throws(() => crux.connect("localhost:8765", { key }), /looks like ws:/);
  assert.throws(() => crux.connect("ws://localhost/?key=1", { key }), /no query/);
  assert.throws(() => crux.connect("ws://localhost"), /pass token/);
  assert.throws(() => crux.connect("ws://localhost", { token: "text" }), /a function/);
});

test("writes land in the order that they were made", async (t) => {
  const client = open(t);
  const steps = [...Array(50).keys()];
  await Promise.all(steps.map((n) => client.call("step", { at: "order", n })));
  assert.deepEqual(await client.call("trail", { at: "order" }), steps);
});
