/** The console's pages. */

import { spacesPage } from "../spaces/spaces.js";
import { changesPage } from "../views/changes.js";
import { keysPage } from "../views/keys.js";
import { overviewPage } from "../views/overview.js";
import { placePage } from "../views/place.js";
import { searchPage } from "../views/search.js";
import { serverPage } from "../views/server.js";

/** @type {{view: string, title: string, icon: import("../ui/icons.js").Icon, draw: () => import("../core/dom.js").Child}[]} */
export const PAGES = [
  { view: "", title: "Overview", icon: "home", draw: overviewPage },
  { view: "data", title: "Data", icon: "table", draw: placePage },
  { view: "search", title: "Search", icon: "search", draw: searchPage },
  { view: "changes", title: "Changes", icon: "clock", draw: changesPage },
  { view: "spaces", title: "Spaces", icon: "people", draw: spacesPage },
  { view: "keys", title: "Keys", icon: "key", draw: keysPage },
  { view: "server", title: "Server", icon: "pulse", draw: serverPage },
];
