import { Conversation, type Store, type Turn } from "crux-store";
import { useConversation, useDocument, useMutation, useStream } from "crux-store/react";
import { memo, useState } from "react";

import { api } from "./api";

const CHAT = "support";
const STARTERS = [
  "How long does delivery take?",
  "Which frame size do I need?",
  "Can I get a refund?",
];
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

export function Chat({ desk }: { desk: Store }) {
  const chat = useConversation(desk, CHAT);
  const question = useDocument(desk, "question");
  const ask = useMutation(api.ask);
  const [draft, setDraft] = useState("");
  const busy = ask.pending || question.data !== null;

  function send(text: string) {
    const turn = { id: "unsent", role: "user", content: text, at: new Date() } as Turn;
    const turns = new Conversation(desk, CHAT).watch();
    setDraft("");
    ask
      .mutate(
        { text },
        {
          optimistic: (change) => change(turns, (old) => ({ ...old, turns: [...old.turns, turn] })),
        },
      )
      .catch(() => setDraft((typed) => typed || text));
  }

  return (
    <main>
      <div className="scroll">
        <div className="turns" role="log">
          {chat.data?.hasMore && <button onClick={chat.loadMore}>Show earlier messages</button>}
          {chat.data?.turns.length === 0 && (
            <div className="welcome">
              <h2>How can we help?</h2>
              <p>Ask about an order or your bike. Anything hard goes to the workshop.</p>
              {STARTERS.map((text) => (
                <button key={text} onClick={() => send(text)}>
                  {text}
                </button>
              ))}
            </div>
          )}
          {chat.data?.turns.map((turn) => (
            <Message key={turn.id} turn={turn} />
          ))}
          {question.data && <Reply desk={desk} />}
        </div>
      </div>
      {(ask.error ?? chat.error) && <p role="alert">{(ask.error ?? chat.error)?.message}</p>}
      <form
        onSubmit={(event) => {
          event.preventDefault();
          send(draft.trim());
        }}
      >
        <input
          aria-label="Message"
          placeholder="Ask a question…"
          autoFocus
          value={draft}
          onChange={(event) => setDraft(event.target.value)}
        />
        <button disabled={busy || !draft.trim()}>Send</button>
      </form>
    </main>
  );
}

// A turn that an update left alone is the same object, so `memo` skips it.
const Message = memo(({ turn }: { turn: Turn }) => (
  <article className={`${turn.role} ${turn.speaker ? "staff" : ""}`}>
    <p>{turn.content}</p>
    <small>
      {turn.role === "user" ? "You" : (turn.speaker ?? "Bot")} ·{" "}
      {turn.id === "unsent" ? "sending…" : clock.format(turn.at)}
    </small>
  </article>
));

function Reply({ desk }: { desk: Store }) {
  const { data } = useStream(desk);
  return (
    <article className="assistant streaming" aria-busy>
      <p>{data?.text}</p>
      <small>Bot · writing…</small>
    </article>
  );
}
