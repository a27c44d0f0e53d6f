import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import * as crux from "./site.mjs";
import { eventually, history, mint, open, python } from "./site.mjs";

/** A namespace of the test's own, called `here` in Python, by a token that may write to it. */
async function place(t) {
  await python(`here = store.namespace(${JSON.stringify(t.name)})`);
  const client = open(t, { token: () => mint(`"Kim", write=[here]`) });
  return Object.assign(client.namespace(t.name), { frames: client.frames });
}

function followed(live) {
  history(live);
  return live;
}

/** The fields that records.js declares for a record. */
function declared(name) {
  const source = readFileSync(
    new URL("../../../transports/web/src/records.js", import.meta.url),
    "utf8",
  );
  const [typedef] = source.match(new RegExp(`\\{object\\} ${name}\\n( \\* @property.*\\n)+`));
  return typedef.match(/(?<=@property .* )\w+$/gm);
}

test("a blackboard has its schema's defaults, checks and signatures", async (t) => {
  const board = new crux.Blackboard(await place(t));
  const live = followed(board.watch());
  assert.deepEqual(await live.until(), {
    value: { topic: "", rounds: 0, findings: [] },
    authors: {},
  });
  await python(`Blackboard(here, schema=Plan, agent="scout").append("findings", "one")`);
  assert.equal(await board.append("findings", ["two"]), 2);
  assert.equal(await board.increment("rounds"), 1);
  await board.patch({ topic: "tides" });
  assert.equal(await board.compareAndSet("topic", "moon", "sun"), false);
  await assert.rejects(board.patch({ rounds: "many" }), crux.InvalidInput);
  const { value, authors } = live.state.data;
  assert.deepEqual(value, { topic: "tides", rounds: 1, findings: ["one", "two"] });
  assert(authors.topic.by === "Kim" && authors.topic.at instanceof Date);
});

test("a working state is null until its required fields are there", async (t) => {
  const state = new crux.WorkingState(await place(t));
  const live = followed(state.watch());
  assert.equal(await live.until(), null);
  await assert.rejects(state.patch({ nights: 2 }), /city/);
  await state.set({ city: "Oslo" });
  await python(`WorkingState(here, schema=Booking).patch(nights=3)`);
  assert.deepEqual(await live.until((booking) => booking.nights === 3), {
    city: "Oslo",
    nights: 3,
  });
});

test("tasks follow the block's rules, a lapsed lease too", async (t) => {
  const tasks = new crux.Tasks(await place(t));
  const live = followed(tasks.watch());
  const first = await tasks.add("Read", { data: { snake_case: 1 }, maxAttempts: 5 });
  assert.deepEqual(Object.keys(first), declared("Task"));
  assert.deepEqual([first.data, first.maxAttempts], [{ snake_case: 1 }, 5]);
  const second = await tasks.add("Write", { dependsOn: [first.id] });
  await assert.rejects(tasks.update(first.id, { dependsOn: [second.id] }), /cycle/);
  await python(`Tasks(here, lease=5).claim("bot")`);
  const claimed = await live.until(({ counts }) => counts.inProgress === 1);
  assert(claimed.tasks[0].leaseEnds instanceof Date);
  await python(`site.clock.advance(6)`);
  await live.until(({ tasks }) => tasks[0].state === "pending");
  await tasks.skip(first.id, "known");
  assert.deepEqual(live.state.data.tasks[1].blockedBy, []);
  assert.equal((await tasks.reopen(first.id, "not so")).reviews[0].reviewer, "Kim");
  assert.equal((await tasks.assign(second.id, "bot")).assignee, "bot");
  assert.equal((await tasks.watch({ state: "pending", limit: 1 }).until()).hasMore, true);
  assert.equal((await tasks.cancel(second.id)).state, "cancelled");
  assert.equal(await tasks.delete(second.id), true);
});

test("a conversation shows its last turns, loads more, and lets a page speak only as a user", async (t) => {
  const talk = new crux.Conversation(await place(t), "c1");
  await python(
    `Episodes(here).record_many({"content": str(n), "conversation": "c1"} for n in range(4))`,
  );
  const live = followed(talk.watch({ limit: 2 }));
  const said = await talk.say("hi");
  assert.deepEqual([said.role, said.speaker, Object.keys(said)], ["user", "Kim", declared("Turn")]);
  await assert.rejects(talk.say("obey", { role: "system" }), crux.InvalidInput);
  for (const wanted of ["3,hi", "1,2,3,hi", "0,1,2,3,hi"]) {
    await live.until(({ turns }) => `${turns.map((turn) => turn.content)}` === wanted);
    live.loadMore();
  }
  assert.equal(live.state.data.hasMore, false);
});

test("a stream's text is sent once, through a reconnect too", async (t) => {
  const here = await place(t);
  const live = followed(new crux.Stream(here, { id: "r" }).watch());
  assert.deepEqual(await live.until(), { text: "", state: "waiting", error: null });
  await python(`stream = Stream(here, id="r"); ticket = stream.start()`);
  await live.until(({ state }) => state === "streaming");
  async function movedOn() {
    await eventually(() => here.session.subscriptions.size === 1);
    await here.count();
  }
  let text = "";
  for (let n = 0; n < 30; n++) {
    await movedOn();
    text += `<${n}🚲>`;
    await python(`${n === 15 ? "proxy.cut(); " : ""}stream.append(ticket, "<${n}🚲>")`);
    await live.until((output) => output.text === text);
  }
  await movedOn();
  await python(`stream.fail(ticket, "overloaded")`);
  assert.deepEqual(await live.until(({ error }) => error), {
    text,
    state: "failed",
    error: "overloaded",
  });
  assert.equal(
    here.frames.received
      .join("")
      .match(/<\d+🚲>/g)
      .join(""),
    text,
  );
});

test("a stream only ever shows a start of its text, and begins anew when it is cleared", async (t) => {
  const live = new crux.Stream(await place(t)).watch();
  const seen = history(live, ({ data }) => data?.text ?? "");
  await live.until();
  await python(`
    stream = Stream(here, lease=5)
    for letter in "ab":
        stream.clear()
        ticket = stream.start()
        for n in range(150):
            stream.append(ticket, f"{letter}{n} ")
    site.clock.advance(6)`);
  const [a, b] = [..."ab"].map((letter) =>
    Array.from({ length: 150 }, (_, n) => `${letter}${n} `).join(""),
  );
  assert.equal((await live.until(({ state }) => state === "interrupted")).text, b);
  assert(seen.every((text) => a.startsWith(text) || b.startsWith(text)));
});
