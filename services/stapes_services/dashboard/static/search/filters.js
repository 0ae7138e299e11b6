// Which candidates the table shows, and in what order.

import { h } from "stapes/dom.js";
import { FIGURES, count, scaled, sentence } from "stapes/figures.js";
import { chooser } from "stapes/widgets.js";

const SUBSETS = {
  all: () => true,
  on_the_front: (row) => row.on_front,
  finalists: (row) => row.finalist,
};
const BOUNDS = ["val_accuracy", "latency_ms", "flash_bytes", "ram_bytes"];

const subset = (name) => SUBSETS[name] ?? ((row) => row.state === name);

export function selection({ rows, origins }, { shown, words, bounds, sort, descending }) {
  const wanted = words.toLowerCase().split(/\s+/).filter(Boolean);
  const mentions = (row, word) =>
    /^#\d+$/.test(word)
      ? word === `#${row.id}`
      : `${row.id} ${row.description} ${row.picks}`.toLowerCase().includes(word);
  const limits = Object.entries(bounds).filter(([, limit]) => limit !== "");
  const within = (row, [key, limit]) =>
    row[key] != null && (scaled(key, row[key]) - limit) * FIGURES[key].better >= -1e-9;
  const kept = rows
    .filter(subset(shown))
    .filter((row) => wanted.every((w) => mentions(row, w)) && limits.every((l) => within(row, l)));

  // Figures of two origins can't be compared, so each origin is sorted by itself.
  const block = (row) => (origins.length > 1 ? (row.group ?? -1) : 0);
  const order = (a, b) => (a == null) - (b == null) || (descending ? -1 : 1) * ((a > b) - (a < b));
  return kept.sort((a, b) => block(b) - block(a) || order(a[sort], b[sort]) || a.id - b.id);
}

export function filterBar(state, onChange) {
  const set = (holder, key) => (value) => {
    holder[key] = value;
    state.page = 0;
    onChange();
  };
  const box = (label, attributes, holder, key) => {
    const oninput = (event) => set(holder, key)(event.target.value);
    return h(
      "label.inline",
      h("span", label),
      h("input", { ...attributes, value: holder[key], oninput }),
    );
  };
  const list = chooser("Show", set(state, "shown"));
  const bounds = BOUNDS.map((key) => {
    const { name, unit, better } = FIGURES[key];
    const attributes = { type: "number", min: 0, step: "any", placeholder: unit };
    return box(`${name} ${better > 0 ? "≥" : "≤"}`, attributes, state.bounds, key);
  });
  const find = box("Find", { type: "search", placeholder: "#12, sep32, max…" }, state, "words");
  return {
    node: h("div.filters", list.node, find, bounds),
    update({ rows }) {
      const names = new Set([
        ...Object.keys(SUBSETS),
        state.shown,
        ...rows.map((row) => row.state),
      ]);
      const option = (name) => [
        name,
        `${sentence(name)} (${count(rows.filter(subset(name)).length)})`,
      ];
      list.offer([...names].map(option), state.shown);
    },
  };
}
