/** Light or dark: the system's, until the user chooses. */

import { redrawNow } from "../core/screen.js";
import { iconButton } from "../ui/controls.js";

const CHOICE = "crux theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const { style } = document.documentElement;

style.colorScheme = localStorage.getItem(CHOICE) ?? "";
system.addEventListener("change", () => redrawNow());

export function themeButton() {
  const dark = style.colorScheme ? style.colorScheme === "dark" : system.matches;
  return iconButton(dark ? "sun" : "moon", dark ? "Light theme" : "Dark theme", () => {
    // Going back to the system's own is following it again.
    style.colorScheme = dark !== system.matches ? "" : dark ? "light" : "dark";
    localStorage.setItem(CHOICE, style.colorScheme);
    redrawNow();
  });
}
