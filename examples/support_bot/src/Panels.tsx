import { type Store, type Task, WorkingState } from "crux-store";
import { useBlackboard, useList, useSearch, useTasks, useWorkingState } from "crux-store/react";
import { useState } from "react";

import type { Article, Case, Feedback } from "./api";

export function Notes({ desk }: { desk: Store }) {
  const notes = useBlackboard<Case>(desk).data?.value;
  const feedback = useWorkingState<Feedback>(desk);

  function rate(helpful: boolean) {
    const live = new WorkingState<Feedback>(desk).watch();
    feedback.patch({ helpful }, { optimistic: (change) => change(live, () => ({ helpful })) });
  }

  return (
    <section aria-label="Your case">
      <h2>Your case</h2>
      <dl>
        <dt>Topic</dt>
        <dd id="topic">{notes?.topic ?? "–"}</dd>
        <dt>Answered</dt>
        <dd>{notes?.questions}</dd>
        <dt>Sources</dt>
        <dd>{notes?.sources.join(", ") || "–"}</dd>
        <dt>Helpful?</dt>
        <dd className="choice">
          {[true, false].map((helpful) => (
            <button
              key={`${helpful}`}
              aria-pressed={feedback.data?.helpful === helpful}
              onClick={() => rate(helpful)}
            >
              {helpful ? "Yes" : "No"}
            </button>
          ))}
        </dd>
      </dl>
    </section>
  );
}

const STATES: Partial<Record<Task["state"], string>> = {
  pending: "Waiting",
  in_progress: "In the workshop",
  completed: "Answered",
  cancelled: "Withdrawn",
};

export function Tickets({ desk }: { desk: Store }) {
  const { data, cancel } = useTasks(desk);
  return (
    <section aria-label="Tickets">
      <h2>Tickets</h2>
      {data?.tasks.length === 0 && <p className="empty">None. Ask for a person to open one.</p>}
      <ul>
        {data?.tasks.map((task) => (
          <li key={task.id}>
            <p>{task.title}</p>
            <span className={`badge ${task.state}`}>{STATES[task.state] ?? task.state}</span>
            {task.state === "pending" && <button onClick={() => cancel(task.id)}>Withdraw</button>}
          </li>
        ))}
      </ul>
    </section>
  );
}

export function Articles() {
  const [text, setText] = useState("");
  const all = useList<Article>(["help"]).data?.docs;
  const hits = useSearch<Article>(["help"], { text }).data;
  const docs = text.trim() ? hits : all;
  return (
    <section aria-label="Help articles">
      <h2>Help articles</h2>
      <input
        type="search"
        aria-label="Search"
        placeholder="Search"
        onChange={(event) => setText(event.target.value)}
      />
      {docs?.length === 0 && <p className="empty">Nothing matches.</p>}
      {docs?.map(({ key, value }) => (
        <details key={key}>
          <summary>{value.title}</summary>
          {value.body}
        </details>
      ))}
    </section>
  );
}
