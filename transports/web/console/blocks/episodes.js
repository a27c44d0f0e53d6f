/** Conversations, turn by turn. */

import { div, h, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { queryBox } from "../ui/controls.js";
import { valueView } from "../ui/json.js";
import { badge, countdown, empty, loaded, toolbar, when, who } from "../ui/layout.js";
import { list } from "../ui/table.js";
import { decayTab } from "./decay.js";
import { listing } from "./reads.js";

/** @import {Path} from "../core/route.js" */

/**
 * @typedef {{id: string, title: string | null, turns: number, updated_at: string, summary: string | null, summarized: number}} Conversation
 * @typedef {{id: string, content: string, at: string, speaker: string | null, role: string | null, conversation: string | null, tool_calls: object[], pinned: boolean, expires_at: string | null, score: number | null}} Episode
 */

/** @param {Path} path */
export function episodesTabs(path) {
  return [
    { id: "conversations", label: "Conversations", draw: () => conversations(path) },
    decayTab(path),
  ];
}

/** @param {Path} path */
function conversations(path) {
  const all = listing(path, "conversations");
  /** @type {Conversation[]} */
  const items = all.data ?? [];
  const [chosen, recalling] = [param("conversation"), !!param("q").trim()];
  const turns = listing(path, "list", { conversation: chosen || null, newest_first: true }, true);
  const { summary, summarized = 0 } = items.find((each) => each.id === chosen) ?? {};
  /** @type {(Conversation | null)[]} */
  const choices = [null, ...items];
  const index = list(
    "index",
    choices,
    {
      key: (each) => each?.id ?? "",
      chosen,
      open: (each) => adjust({ conversation: each?.id, q: null }),
    },
    (each) => [
      h("strong", { class: "clip" }, each ? (each.title ?? each.id) : "All episodes"),
      each && div("line", span("hint grow", counted(each.turns, "turn")), when(each.updated_at)),
    ],
  );

  /** @param {Episode[]} episodes */
  function transcript(episodes) {
    if (!episodes.length) {
      const example = 'episodes.record("We moved in May", speaker="Kim", conversation="c1")';
      return empty(
        "chat",
        recalling ? "No turn matches" : "Nothing has been said",
        "Turns appear as they are recorded.",
        example,
      );
    }
    const ordered = recalling ? episodes : episodes.toReversed();
    const summed =
      !recalling &&
      summary &&
      div(
        "summary",
        span("label", `Summary of ${counted(summarized, "turn")}`),
        valueView(summary),
      );
    const shown = list("turns", ordered, { key: (each) => each.id }, (each) =>
      turn(each, !chosen || recalling),
    );
    // Reversed, a scroller starts at its end and stays there as it grows.
    return div(
      recalling ? "scroll" : "scroll from-end",
      div("content", turns.more("Show earlier"), summed, shown),
    );
  }

  return [
    div("side", index, all.more()),
    div(
      "column",
      toolbar(
        queryBox("q", "Recall", {
          icon: "search",
          hint: "Recall turns, as an agent would",
          main: true,
        }),
      ),
      loaded(turns, transcript),
    ),
  ];
}

/** @type {(episode: Episode, placed: boolean) => import("../core/dom.js").Tag} */
function turn(
  { content, at, speaker, role, conversation, tool_calls, pinned, expires_at, score },
  placed,
) {
  return div(
    role === "user" ? "turn own" : "turn",
    div(
      "line",
      who(speaker ?? role),
      when(at),
      placed && conversation && badge(conversation),
      pinned && badge("pinned", "busy"),
      score !== null && badge(`score ${score.toFixed(2)}`, "busy"),
      countdown(expires_at),
    ),
    div("bubble", content && valueView(content), tool_calls.map(valueView)),
  );
}
