// What the page shows. Names go in as text nodes only.

import { FULL_SCALE } from "./resample.js";

const MOST_SCORES = 5;
const MOST_EVENTS = 8;
const LONG_VERDICT = 14; // letters
const LEVEL_RANGE_DB = 70;

export const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const named = (name) => element("bdi", {}, name);
const aside = (text) => element("span", { className: "note" }, text);

export function showVerdict(verdict, detail) {
  byId("verdict").textContent = verdict;
  byId("verdict").classList.toggle("long", verdict.length > LONG_VERDICT);
  byId("detail").textContent = detail;
}

/** Beside the form, which on a phone is far below the verdict. */
export function showTeaching(verdict, detail) {
  byId("teaching").replaceChildren(element("strong", {}, named(verdict)), " ", aside(detail));
}

export function showProblem(text) {
  byId("problem").textContent = text ?? "";
  byId("problem").hidden = !text;
}

export function showLevel(pcm) {
  const peak = pcm.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1);
  byId("level").value = Math.max(0, 1 + (20 * Math.log10(peak / FULL_SCALE)) / LEVEL_RANGE_DB);
}

export function clearResults() {
  byId("clip").hidden = true;
  byId("events").replaceChildren();
}

export function showClip(scores, outputs, inWords) {
  const rows = scores.slice(0, MOST_SCORES).map(({ name, score }) => {
    const bar = element("progress", { value: Math.max(0, score), ariaHidden: "true" });
    return element("li", {}, named(name), bar, aside(inWords(score)));
  });
  byId("scores").replaceChildren(...rows);
  byId("outputs").textContent = outputs.join(", ");
  byId("clip").hidden = false;
}

export function showEvent(name, timeS, score) {
  const list = byId("events");
  list.prepend(element("li", {}, named(name), aside(`${score} at ${timeS.toFixed(1)} s`)));
  list.children[MOST_EVENTS]?.remove();
}

export const examplesInWords = (count) => `${count} example${count === 1 ? "" : "s"}`;

export function showWords(classes, onRemove) {
  const rows = classes.map(({ name, examples }) => {
    const onclick = () => onRemove(name);
    const remove = element("button", { type: "button", className: "quiet", onclick }, "Remove");
    remove.setAttribute("aria-label", `Remove ${name}`);
    return element("li", {}, named(name), aside(examplesInWords(examples)), remove);
  });
  byId("words").replaceChildren(...rows);
}
