/** The JavaScript client's half of vectors.json. test_vectors.py is the other. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";

import * as errors from "../../../transports/web/src/errors.js";
import { decodeFrame, patched } from "../../../transports/web/src/frames.js";
import { share } from "../../../transports/web/src/json.js";
import { Session } from "../../../transports/web/src/session.js";
import { ProtocolError, decodeDoc, parse, random, stringify } from "./site.mjs";

const vectors = JSON.parse(readFileSync(new URL("../vectors.json", import.meta.url), "utf8"));

test("frames", () => {
  for (const { text, valid } of vectors.frames) {
    if (valid) assert.deepEqual(decodeFrame(text), JSON.parse(text));
    else assert.throws(() => decodeFrame(text), ProtocolError, text);
  }
});

test("documents", () => {
  for (const each of vectors.documents.cases) {
    const envelope = { ...vectors.documents.envelope, ...each.with };
    delete envelope[each.without];
    if (!each.valid) {
      assert.throws(() => decodeDoc(envelope), ProtocolError, JSON.stringify(each));
      continue;
    }
    const doc = decodeDoc(envelope);
    assert.deepEqual(
      [doc.value, +doc.updatedAt, doc.expiresAt && +doc.expiresAt, doc.namespace],
      [envelope.value, envelope.updated, envelope._expiresAt, envelope.namespace ?? []],
    );
  }
});

test("values", () => {
  for (const text of vectors.values) assert.equal(stringify(share({}, parse(text))), text);
});

test("edits", () => {
  for (const { last, value, edits, result, error } of vectors.edits) {
    if (error) assert.throws(() => patched(last, value, edits), { code: error });
    else assert.deepEqual(patched(last, value, edits), result);
  }
});

test("errors", () => {
  const kinds = Object.entries(errors).filter(([, kind]) => kind.code);
  assert.equal(kinds.length, Object.keys(vectors.errors).length);
  for (const [code, parents] of Object.entries(vectors.errors)) {
    const error = errors.errorOf({ code, message: "why" });
    const matching = kinds.filter(([, kind]) => error instanceof kind);
    assert.deepEqual(
      new Set(matching.map(([, k]) => k.code)),
      new Set(["error", code, ...parents]),
    );
    assert.equal(errors[error.name].code, code);
  }
});

for (const [name, steps] of Object.entries(vectors.scripts)) {
  test(name, async () => {
    const session = new Session();
    const [ids, onces, subscriptions] = [{}, {}, {}];
    let [now, sent, settled] = [0, [], {}];
    function send(text) {
      const { type, id, function: name, once = null, resent } = JSON.parse(text);
      ids[name] = id;
      assert.deepEqual((onces[name] ??= once), once);
      sent.push(`${type} ${name}${resent ? " resent" : ""}`);
    }
    for (const step of steps) {
      now = step.connect ?? step.disconnect ?? step.expire ?? now;
      const name = step.subscribe ?? step.write ?? step.read;
      const topic = `"function":"${name}"`;
      if ("connect" in step) session.connected({ resend_window: 600 }, send, now);
      else if ("disconnect" in step) session.disconnected(now);
      else if ("expire" in step) session.expire(now, 30, "no connection");
      else if (step.subscribe) subscriptions[name] = session.subscribe(topic, { refresh() {} });
      else if (step.answer) session.receive({ type: "result", id: ids[step.answer], value: null });
      else if (step.update) {
        const results = Object.entries(step.update).map(([f, value]) => ({ id: ids[f], value }));
        session.receive({ type: "update", results, more: step.more });
      } else {
        session.call(topic, { now, mayWrite: !!step.write }).then(
          () => (settled[name] = "ok"),
          (error) => (settled[name] = error.code),
        );
      }
      await settle();
      assert.deepEqual([sent, settled], [step.sent ?? [], step.settled ?? {}]);
      [sent, settled] = [[], {}];
      for (const [name, value] of Object.entries(step.shown ?? {})) {
        assert.equal(subscriptions[name].result.value, value);
      }
    }
  });
}

test("any value survives JSON, and sharing changes nothing but identity", () => {
  const pick = random(7);
  const scalars = [null, true, 0, -1.5, 1e18, 2 ** 53, 2n ** 70n, "", '"\\', "1234567890123456789"];
  function any(depth) {
    const items = depth ? Array.from({ length: pick(4) }, () => any(depth - 1)) : [];
    const object = Object.fromEntries(items.map((item) => ["abc"[pick(3)], item]));
    return [scalars[pick(scalars.length)], items, object][pick(3)];
  }
  for (let round = 0; round < 2000; round++) {
    const [one, other] = [any(3), any(3)];
    assert.deepEqual(parse(stringify(one)), one);
    assert.equal(share(one, parse(stringify(one))), one);
    assert.equal(stringify(share(other, one)), stringify(one));
  }
});
