/** The search playground: each hit with the parts of its score. */

import { placeIcon, placeOf } from "../blocks/kinds.js";
import { live } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { pathName } from "../core/format.js";
import { adjust, param } from "../core/route.js";
import { hueAt, shares, swatch } from "../ui/charts.js";
import { queryBox, segmented, slider, toggle } from "../ui/controls.js";
import { empty, loaded, page, scroll, toolbar } from "../ui/layout.js";
import { list } from "../ui/table.js";
import { editor, openDocument, openedDocument } from "./editor.js";

/** @import {Child} from "../core/dom.js" */
/** @import {Path} from "../core/route.js" */

/**
 * @typedef {object} Scored
 * @property {Path} namespace
 * @property {string} key
 * @property {string} text
 * @property {number} score
 * @property {number | null} meaning
 * @property {Record<string, number>} terms
 * @property {number | null} cosine
 * @property {number | null} bm25
 */

const EXAMPLE = 'store.set("a", {"title": "Refunds"}, text="Refunds take five days")';

export const searchPage = () => page("Search", null, div("pane", playground([], true)));

/** @type {(namespace: Path, deepAtFirst: boolean) => Child} */
export function playground(namespace, deepAtFirst) {
  const embedder = live("devtools.manifest").data?.embedder;
  const deep = param("deep", deepAtFirst ? "yes" : "no") === "yes";
  const [text, mode, weight] = [param("q").trim(), param("mode"), +param("weight", "0.5") || 0.5];
  const query = {
    namespace,
    text,
    mode: mode || null,
    where: param("where"),
    deep,
    keyword_weight: weight,
  };
  const modes = /** @type {[string, string][]} */ ([
    ["", "Hybrid"],
    ["vector", "Meaning"],
    ["keyword", "Keywords"],
  ]);
  const found = text && live("devtools.search", query, `search ${JSON.stringify(namespace)}`);
  const invitation =
    "Type a query to see what an agent would find, and why each hit scores as it does.";
  return [
    div(
      "column",
      toolbar(
        queryBox("q", "Search", { icon: "search", hint: "Search by text", main: true }),
        queryBox("where", "Filter", { icon: "filter", code: true }),
        toggle("Include below", deep, (on) => adjust({ deep: on ? "yes" : "no" })),
      ),
      toolbar(
        embedder && segmented("mode", "Mode", modes),
        embedder && !mode && slider("weight", "Keyword weight", weight, [0.05, 0.95, 0.05]),
        span("grow"),
        span(
          "hint clip",
          embedder
            ? `Embedder: ${embedder}`
            : "By keywords alone. To search by meaning too, give the store an embedder.",
        ),
      ),
      found
        ? loaded(found, (hits) => results(namespace, hits))
        : empty("search", "Try a search", invitation),
    ),
    editor(namespace),
  ];
}

/** @type {(namespace: Path, hits: Scored[]) => Child} */
function results(namespace, hits) {
  if (!hits.length)
    return empty(
      "search",
      "Nothing found",
      "Only documents that were written with a text are searched.",
      EXAMPLE,
    );
  const terms = [...new Set(hits.flatMap((hit) => Object.keys(hit.terms)))].sort();
  const scale = Math.max(hits[0].meaning === null ? 0 : 1, hits[0].score);
  const home = (/** @type {Scored} */ hit) => [...namespace, ...hit.namespace];

  /** @param {Scored} hit */
  function draw(hit) {
    const place = placeOf(home(hit));
    const parts = Object.entries(hit.terms).map(([name, value]) => {
      return { name: `“${name}”`, value, hue: hueAt(1 + (terms.indexOf(name) % 7)) };
    });
    if (hit.meaning !== null) parts.unshift({ name: "meaning", value: hit.meaning, hue: hueAt(0) });
    const raw = Object.entries({ cosine: hit.cosine, BM25: hit.bm25 }).filter(
      ([, value]) => value !== null,
    );
    return [
      div(
        "grow",
        h("p", { class: "prose clamp" }, hit.text.replace(/\s+/g, " ")),
        div(
          "line muted",
          placeIcon(place),
          span("clip", pathName(place)),
          h("code", { class: "clip grow" }, hit.key),
        ),
      ),
      div(
        "score",
        div(
          "line",
          h("strong", null, hit.score.toFixed(3)),
          span("grow"),
          span("hint", raw.map(([name, value]) => `${name} ${value?.toFixed(2)}`).join(" · ")),
        ),
        shares(parts, scale),
        div(
          "legend",
          parts.map(({ name, value, hue }) =>
            swatch(hue, name, h("strong", null, value.toFixed(2))),
          ),
        ),
      ),
    ];
  }

  const rows = {
    key: (/** @type {Scored} */ hit) => JSON.stringify([home(hit), hit.key]),
    open: (/** @type {Scored} */ hit) => openDocument(home(hit), hit.key),
    chosen: JSON.stringify(openedDocument()),
  };
  return scroll(list("hits card", hits, rows, draw));
}
