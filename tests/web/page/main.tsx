/** The hooks that the example does not use, and what the compiler makes of generated types. */

import { connect } from "crux-store";
import {
  CruxProvider,
  useDocument,
  useMutation,
  usePaginatedList,
  useQuery,
} from "crux-store/react";
import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";

import { api } from "./api";

const { CRUX_URL, CRUX_TOKEN } = window as any;
const client = connect(CRUX_URL, { token: () => CRUX_TOKEN });
const torn: string[] = ((window as any).torn = []);

function Rows() {
  const rows = usePaginatedList<{ n: number }>(["rows"], { limit: 2 });
  const total = useQuery(api.total);
  const addRow = useMutation(api.add_row);
  const [key, setKey] = useState<string | null>(null);
  const row = useDocument<{ n: number }>(key ? ["rows"] : null, key ?? "");
  const large = useQuery(api.total, key ? { at_least: 3 } : "skip");
  const numbers = rows.data?.docs.map((doc) => doc.value.n) ?? [];
  if (rows.data?.hasMore === false && total.status === "ready") {
    if (numbers.reduce((a, b) => a + b, 0) !== total.data) torn.push(`${numbers} ${total.data}`);
  }
  return (
    <>
      <p id="rows">{numbers.join()}</p>
      <p id="totals">{`${total.data} ${large.status} ${large.data}`}</p>
      <p id="row">{row.status === "loading" ? "loading" : (row.data?.value.n ?? "missing")}</p>
      <p id="error">{addRow.error?.code}</p>
      <button onClick={rows.loadMore}>more</button>
      <button onClick={() => addRow.mutate({ n: 4 })}>add</button>
      <button onClick={() => setKey("r4")}>pick</button>
    </>
  );
}

function Page() {
  const [shown, setShown] = useState(true);
  return (
    <CruxProvider client={client}>
      {shown && <Rows />}
      <button onClick={() => setShown(false)}>hide</button>
    </CruxProvider>
  );
}

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <Page />
  </StrictMode>,
);

export async function onlyCompiled() {
  const children: number = (await client.call(api.report, { tree: { "the label": "a" } })).tree
    .children.length;
  const n: number | undefined = (await client.watch(api.first).until())?.value.n;
  const free: { any: "thing" } = await client.call("store.count", { deep: true });
  await client.call(api["odd.name"], { anything: [children, n, free] });
  // @ts-expect-error: an argument is missing
  client.call(api.add_row);
  // @ts-expect-error: an argument has the wrong type
  useMutation(api.add_row).mutate({ n: "4" });
  // @ts-expect-error: there is no such argument
  useQuery(api.total, { at_most: 1 });
  // @ts-expect-error: a mutation is no query
  useQuery(api.add_row, { n: 4 });
  // @ts-expect-error: the result is a number, once it has loaded
  const loaded: number = useQuery(api.total).data;
  // @ts-expect-error: a typed namespace takes its own type
  client.namespace<{ n: number }>("rows").set("a", { n: `${loaded}` });
}
