/** The frame around every page: navigation, the namespace tree, and the connection's state. */

import { Unauthenticated } from "../../src/index.js";
import { live } from "../core/data.js";
import { div, h, span } from "../core/dom.js";
import { href, param, view } from "../core/route.js";
import { hold, local } from "../core/screen.js";
import { client, signOut, status } from "../core/session.js";
import { button, iconButton } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { empty, notice } from "../ui/layout.js";
import { toasts } from "../ui/toasts.js";
import { sample } from "../views/samples.js";
import { MODIFIER, showShortcuts } from "./keyboard.js";
import { PAGES } from "./pages.js";
import { showPalette } from "./palette.js";
import { themeButton } from "./theme.js";
import { tree } from "./tree.js";

const STATUS = { connecting: "Connecting", connected: "Live", reconnecting: "Offline", closed: "" };

export function shell() {
  if (status() === "closed") return closed();
  const current = PAGES.find((page) => page.view === view()) ?? PAGES[0];
  const place = `${current.view} ${param("ns")} ${param("tenant")} ${param("space")}`;
  const [menu, setMenu] = local(`menu ${place}`, false);
  const offline =
    status() === "reconnecting" || (status() === "connecting" && !!client.connection.state.error);
  const warning =
    "The server is not answering. This is what it last sent; the console keeps trying.";
  sample();
  document.title = `${current.title} · Crux`;
  return div(
    `shell${offline ? " offline" : ""}${menu ? " menu" : ""}`,
    button("Skip to the page", () => document.querySelector("main")?.focus(), { look: "skip" }),
    iconButton("menu", "Menu", () => setMenu(!menu), { id: "menu", "aria-expanded": menu }),
    sidebar(current.view),
    h(
      "main",
      { key: place, tabindex: -1 },
      offline && notice("warn", warning),
      safely(current.draw),
    ),
    dialog(),
    toasts(),
  );
}

/** A page that cannot be drawn must not take the navigation with it. @param {() => import("../core/dom.js").Child} draw */
function safely(draw) {
  try {
    return draw();
  } catch (error) {
    hold(`reported ${error}`, () => reportError(error));
    return empty("alert", "This page cannot be shown", `${error}`);
  }
}

/** @param {string} chosen */
function sidebar(chosen) {
  const links = PAGES.map((page) => {
    const here = page.view === chosen && !(chosen === "data" && param("ns"));
    const props = { href: href(page.view), "aria-current": here ? "page" : null };
    return h("a", props, icon(page.icon), page.title);
  });
  const finder = [span("grow", "Go to…"), h("kbd", null, `${MODIFIER} K`)];
  const state = h("span", { class: `status ${status()}`, role: "status" }, STATUS[status()]);
  const version = live("devtools.manifest").data?.version;
  return div(
    "sidebar",
    div("brand", logo(), h("strong", null, "Crux"), span("grow hint", version), state),
    button(finder, showPalette, { icon: "search", look: "finder" }),
    h("nav", { "aria-label": "Pages" }, links),
    h("h2", null, "Namespaces"),
    tree(),
    h(
      "footer",
      null,
      themeButton(),
      iconButton("keyboard", "Keyboard shortcuts", showShortcuts),
      span("grow"),
      iconButton("leave", "Sign out", signOut),
    ),
  );
}

function closed() {
  const { error } = client.connection.state;
  const reason = `${error?.message.replace(/^./, (letter) => letter.toUpperCase())}.`;
  const body =
    error instanceof Unauthenticated
      ? empty("key", "Sign in with a link", reason, "$ crux dev app.db")
      : empty(
          "alert",
          "Disconnected",
          reason,
          "",
          button("Reload", () => location.reload()),
        );
  return h(
    "main",
    { key: "closed", class: "gate" },
    div("brand", logo(), h("strong", null, "Crux")),
    body,
  );
}

const logo = () => h("img", { src: "files/console/icon.svg", alt: "", width: 26, height: 26 });
