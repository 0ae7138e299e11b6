// Where a search stands, and how long it still needs.

import { h } from "stapes/dom.js";
import { count, duration, plural } from "stapes/figures.js";
import { isUnfinished } from "stapes/search/model.js";
import { failure, prose, warning } from "stapes/widgets.js";

const STAGES = [
  ["evolving", "Generations", "generations_s"],
  ["finalists", "Finalists", "finalists_s"],
  ["testing", "Test", "tests_s"],
  ["refitting", "Refit", "refit_s"],
];

export function stageInWords({ progress, config }) {
  const others = {
    finalists: "Training the finalists",
    testing: "Testing the picks",
    refitting: "Training the pick on every clip",
  };
  if (!progress.generation) return "Starting";
  const most = `${config.time_budget_s ? "at most " : ""}${config.generations}`;
  return others[progress.phase] ?? `Generation ${progress.generation} of ${most}`;
}

const roughly = (seconds) =>
  seconds < 45 ? "under a minute" : `about ${duration(Math.max(seconds, 60))}`;

function sumOf(left) {
  const parts = STAGES.map(([, , key]) => left[key]);
  return parts.includes(null) ? Infinity : parts.reduce((sum, part) => sum + part);
}

/** The search shortens its stages to fit, so their own estimates no longer hold. */
const isHurried = (left) => left?.budget_s != null && left.budget_s < sumOf(left);

function totalLeft(left) {
  if (!left) return null;
  if (isHurried(left))
    return left.budget_s
      ? `Left of the time budget: ${roughly(left.budget_s)}`
      : "Past the time budget";
  return sumOf(left) < Infinity
    ? `Time left: ${roughly(sumOf(left))}`
    : "Too early to tell the time left";
}

function stages({ progress, config }, left) {
  const reached = STAGES.findIndex(([phase]) => phase === progress.phase);
  return STAGES.slice(0, config.refit ? 4 : 3).map(([, name, key], i) => {
    const value = i === reached ? progress.done / (progress.total || 1) : Number(i < reached);
    const unit = i ? "" : " candidates";
    const done = i === reached && `${count(progress.done)} of ${count(progress.total)}${unit}`;
    const words = [i < reached ? "done" : done, left?.[key] > 0 && roughly(left[key])];
    return h(
      "div",
      h("progress", { value, "aria-label": name }),
      h("p", h("strong", name), " ", h("span.note", words.filter(Boolean).join(" · "))),
    );
  });
}

export function progressCard({ search, time_left: left }) {
  if (search.state === "done") return null;
  const { waiting_for: waiting } = search.progress;
  const byStage = isHurried(left) ? null : left;
  const guessed = byStage?.finalists_s > 0 && !left.finalists_timed;
  return h(
    "section.card.stack",
    { "aria-label": "Progress" },
    h(
      "div.spread",
      h("h2", isUnfinished(search) ? stageInWords(search) : `Stopped at: ${stageInWords(search)}`),
      h("p", totalLeft(left)),
    ),
    h("div.stages", stages(search, byStage)),
    guessed &&
      h("p.note", "Finalists train for longer. Until one has been timed, their time is a guess."),
    waiting && warning("Waiting for ", prose(waiting)),
    search.error && failure(search.error),
    !isUnfinished(search) &&
      h("p.note", "All that had finished is kept, and resuming goes on from there."),
  );
}

const COUNTED = {
  screened: (value) => `${count(value)} screened out untrained`,
  duplicate: (value) => plural(value, "duplicate"),
  finalists: (value) => plural(value, "finalist"),
};

export function counts({ counts: all, created_at: start, finished_at: end, progress }) {
  const shown = Object.entries(all).filter(([name, value]) => value || name === "measured");
  return [
    plural(progress.generation, "generation"),
    ...shown.map(([name, value]) => COUNTED[name]?.(value) ?? `${count(value)} ${name}`),
    end && `ended after ${duration((new Date(end) - new Date(start)) / 1000)}`,
  ];
}
