// Numbers as people read them. A figure that has an origin is never shown without it.

import { h } from "stapes/dom.js";

export const count = (value) => value.toLocaleString("en-US");
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  if (seconds < 60) return `${Math.max(Math.round(seconds), 1)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${Math.round(minutes / (24 * 60))} days`;
}

/** `source` names the part of a candidate's `origin` that the figure rests on. */
export const FIGURES = {
  val_accuracy: { name: "Validation", unit: "%", scale: 100, digits: 1, better: 1 },
  test_accuracy: { name: "Test", unit: "%", scale: 100, digits: 1, better: 1 },
  fitness: { name: "Fitness", digits: 3, better: 1, source: "energy" },
  latency_ms: { name: "Latency", unit: "ms", digits: 2, better: -1, source: "latency" },
  energy_mj: { name: "Energy", unit: "mJ", digits: 3, better: -1, source: "energy" },
  cycles: { name: "Cycles", better: -1, source: "latency" },
  flash_bytes: { name: "Flash", unit: "kB", scale: 0.001, digits: 1, better: -1 },
  ram_bytes: { name: "RAM", unit: "kB", scale: 0.001, digits: 1, better: -1 },
};

export const scaled = (key, value) => value * (FIGURES[key].scale ?? 1);

export function withOrigin(text, source) {
  if (!source) return h("span.figure", text);
  const title = source === "modelled" ? "Modelled, not measured" : "Measured on a board";
  return h(`span.figure.${source}`, { title }, text);
}

/** One of a candidate's figures. */
export function figure(candidate, key, { unit = true } = {}) {
  const [value, spec] = [candidate[key], FIGURES[key]];
  if (value == null) return h("span.faint", "–");
  const number = spec.digits ? scaled(key, value).toFixed(spec.digits) : count(value);
  const suffix = spec.unit === "%" ? "%" : unit && spec.unit ? `\u00a0${spec.unit}` : "";
  return withOrigin(number + suffix, candidate.origin?.[spec.source]);
}

const MAIN = ["val_accuracy", "latency_ms", "energy_mj", "fitness", "flash_bytes", "ram_bytes"];

export const figureList = (candidate, keys = MAIN) =>
  h(
    "dl.figures",
    keys.map((key) => h("div", h("dt", FIGURES[key].name), h("dd", figure(candidate, key)))),
  );

export const originInWords = ({ latency, energy }) =>
  latency === energy
    ? `latency and energy are ${latency}`
    : `latency is ${latency} and energy is ${energy}`;

export const originKey = () =>
  h(
    "p.origin-key",
    h("span", withOrigin("Modelled", "modelled"), " by the emulator or from the datasheet"),
    h("span", withOrigin("Measured", "measured"), " on a board or by a meter"),
    h("span", "Accuracy is the int8 model's. Flash and RAM are the whole image's."),
  );
