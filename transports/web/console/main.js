/** Starts the console. */

import { start } from "./core/screen.js";
import { signIn } from "./core/session.js";
import { listenToKeys } from "./shell/keyboard.js";
import { shell } from "./shell/shell.js";

signIn();
listenToKeys();
start(/** @type {HTMLElement} */ (document.getElementById("app")), shell);
