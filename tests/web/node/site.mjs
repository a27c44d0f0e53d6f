/** The server that test_node.py has started, through a proxy that can cut connections. */

import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "../../../transports/web/src/index.js";

export * from "../../../transports/web/src/index.js";

const { CRUX_URL, CRUX_CONTROL, CRUX_KEY } = process.env;
assert(CRUX_URL, "run these through pytest: tests/web/test_node.py");

const control = connect(CRUX_CONTROL, { key: CRUX_KEY });
after(() => control.close());

/** Runs beside the server, with `site`, `store`, `proxy` and the blocks. Gives its `result`. */
export const python = (code) => control.call("python", { code });

export const mint = (scope) => python(`result = site.keys.mint(${scope})`);

/** A client that is closed after the test. `frames` has what it has sent and received. */
export function open(t, options = { key: CRUX_KEY }) {
  const frames = { sent: [], received: [] };
  class Recorded extends WebSocket {
    constructor(url) {
      super(url);
      this.addEventListener("message", ({ data }) => frames.received.push(data));
    }
    send(frame) {
      frames.sent.push(JSON.parse(frame));
      super.send(frame);
    }
  }
  const client = connect(CRUX_URL, { WebSocket: Recorded, ...options });
  t.after(() => client.close());
  return Object.assign(client, { frames });
}

/** Every state of a live result or a connection, as `pick` sees it. */
export function history(signal, pick = (state) => state.data) {
  const seen = [];
  signal.subscribe((state) => seen.push(pick(state)));
  return seen;
}

export async function eventually(condition) {
  for (const deadline = Date.now() + 30_000; !(await condition()); await sleep(5)) {
    assert(Date.now() < deadline, `it never happened: ${condition}`);
  }
}

/** Seeded: gives whole numbers below a bound. */
export function random(seed) {
  return (bound) => (seed = (seed * 48_271) % 2_147_483_647) % bound;
}
