// Light or dark: the system's choice, until the user makes one.

import { h } from "stapes/dom.js";

const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const STORED = "stapes-theme";

/** Fires `change`. Canvases can't follow CSS by themselves. */
export const theme = new EventTarget();

function storage() {
  try {
    return localStorage;
  } catch {
    return {}; // a report in a sandboxed frame may store nothing
  }
}
const stored = storage();

function apply() {
  root.dataset.theme = stored[STORED] ?? (systemIsDark.matches ? "dark" : "light");
  theme.dispatchEvent(new Event("change"));
}
systemIsDark.addEventListener("change", apply);
apply();

export const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();

export function themeButton() {
  function onclick() {
    const dark = root.dataset.theme !== "dark";
    if (dark === systemIsDark.matches) delete stored[STORED];
    else stored[STORED] = dark ? "dark" : "light";
    apply();
  }
  const name = "Switch between light and dark";
  return h("button.quiet.theme", { onclick, title: name, "aria-label": name });
}
