/**
 * Signing in. A link's ticket works once, and is traded for a session in two halves: a cookie that
 * no script can read, and a `proof` that no other port of this host is sent. Together they buy
 * tokens that last minutes.
 */

import { Unauthenticated, connect } from "../../src/index.js";
import { redraw } from "./screen.js";

const PROOF = `crux ${location.pathname} proof`;

/** @type {import("../../src/index.js").Client} */
export let client;

export function signIn() {
  let ticket = takeTicket();
  client = connect(location.pathname, {
    async token() {
      const answer = await post("session", { ticket, proof: localStorage.getItem(PROOF) ?? "" });
      ticket = "";
      localStorage.setItem(PROOF, answer.proof);
      return answer.token;
    },
  });
  client.connection.subscribe(redraw);
  // A link that is pasted into this tab changes only the fragment, and another tab may sign in.
  addEventListener("hashchange", () => location.hash.startsWith("#ticket=") && location.reload());
  addEventListener("storage", (event) => {
    if (event.key === PROOF && (!event.newValue || status() === "closed")) location.reload();
  });
}

export async function signOut() {
  await post("sign-out", { proof: localStorage.getItem(PROOF) ?? "" });
  localStorage.removeItem(PROOF);
  location.reload();
}

export const status = () => client.connection.state.status;

/** A blob, which only a token can fetch. @type {(namespace: unknown, id: string) => Promise<Blob>} */
export async function fetchBlob(namespace, id) {
  const { token } = await post("session", { proof: localStorage.getItem(PROOF) ?? "" });
  const query = new URLSearchParams({ namespace: JSON.stringify(namespace) });
  const headers = { authorization: `Bearer ${token}` };
  return (await checked(fetch(`blobs/${encodeURIComponent(id)}?${query}`, { headers }))).blob();
}

/** A page's address may follow it. */
function takeTicket() {
  const [, ticket = "", page] = /^#ticket=([^/]*)(.*)/.exec(location.hash) ?? [];
  if (ticket) history.replaceState(null, "", `${location.pathname}#${page || "/"}`);
  return ticket;
}

/** @type {(path: string, body: object) => Promise<any>} */
async function post(path, body) {
  return (await checked(fetch(path, { method: "POST", body: JSON.stringify(body) }))).json();
}

/** @param {Promise<Response>} request */
async function checked(request) {
  const response = await request;
  if (response.ok) return response;
  const { error } = await response.json();
  throw new (response.status === 401 ? Unauthenticated : Error)(error.message);
}
