import { connect } from "crux-store";
import { CruxProvider, useConnection } from "crux-store/react";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { Chat } from "./Chat";
import { Articles, Notes, Tickets } from "./Panels";

async function session(): Promise<{ token: string; desk: string[] }> {
  const response = await fetch("/session", { method: "POST" });
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.json();
}

const path = (await session()).desk;
const client = connect("/crux", { token: async () => (await session()).token });
const desk = client.namespace(...path);

const STATUS = {
  connecting: "Connecting…",
  connected: "Online",
  reconnecting: "Reconnecting…",
  closed: "Offline",
};

function Header() {
  const { status } = useConnection();
  return (
    <header>
      <svg viewBox="0 0 32 32" aria-hidden="true">
        <circle cx="8" cy="20" r="5" />
        <circle cx="24" cy="20" r="5" />
        <path d="M8 20l5-9h8l3 9M11 8h4M13 11l3 9 5-9-1-3h3M8 20h8" />
      </svg>
      <h1>
        Spoke &amp; Sprocket <span>Support</span>
      </h1>
      <p role="status" className={`status ${status}`}>
        {STATUS[status]}
      </p>
    </header>
  );
}

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <CruxProvider client={client}>
      <Header />
      <Chat desk={desk} />
      <aside>
        <Notes desk={desk} />
        <Tickets desk={desk} />
        <Articles />
      </aside>
    </CruxProvider>
  </StrictMode>,
);
