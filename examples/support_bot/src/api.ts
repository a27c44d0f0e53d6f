// Written by `crux codegen`. Do not edit.

import type { Named } from "crux-store";

export type Article = {
  title: string;
  body: string;
};

/** What the bot has made of a visit so far. */
export type Case = {
  topic: string | null;
  questions: number;
  sources: string[];
};

export type Feedback = {
  helpful: boolean | null;
};

export const api = {
  /** Put a question to the bot. */
  ask: "ask" as Named<{
    text: string;
  }, null, "mutation">,
};
