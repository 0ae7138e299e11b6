// The four picks, always side by side, so that a useless one is plain to see.

import { streamNotes } from "stapes/candidate/streams.js";
import { h } from "stapes/dom.js";
import { figure, figureList, percent, sentence } from "stapes/figures.js";
import { bundleButton, candidateLink, tryLink } from "stapes/widgets.js";

const MEANINGS = {
  recommended: "Least energy within a point of the best",
  before_refit: "The same design, as tested",
  fittest: "The finalist of highest fitness",
  accurate: "The finalist best in validation",
  fastest: "The finalist of least latency",
};

export const intervalInWords = ({ interval }) =>
  `95% interval: ${interval.map((end) => (100 * end).toFixed(1)).join("–")}%`;

export const episodesInWords = ({ episodes, ways, shots }) =>
  `${episodes} episodes, ${ways}-way ${shots}-shot`;

function encoderNotes(episodes) {
  const { accuracy, unknown_accepted } = episodes.with_rejection.as_shipped;
  const rejecting = `${percent(accuracy)} at its threshold, which accepts ${percent(unknown_accepted)} of unknown clips`;
  return [episodesInWords(episodes), rejecting].map((text) => h("p.note", text));
}

export function pickCards({ id, picks }) {
  const shown = Object.keys(MEANINGS).filter((name) => name in picks);
  return shown.map((name) => pickCard(id, name, picks[name]));
}

function pickCard(id, name, pick) {
  const tested = [figure(pick, "test_accuracy"), h("span.note", " in test")];
  return h(
    "section.card.pick",
    { "aria-label": sentence(name), "data-pick": name },
    h("div.spread", h("h2", sentence(name)), candidateLink(id, pick.id, name)),
    h("p.note", pick.test ? MEANINGS[name] : "Trained again on every clip"),
    h("p.large", pick.test ? tested : h("span.faint", "Untested")),
    h("p.note", pick.test ? intervalInWords(pick.test) : "Go by “Before refit”"),
    pick.test?.episodes && encoderNotes(pick.test.episodes),
    pick.test?.streams && streamNotes(pick.test.streams),
    figureList(pick),
    h(
      "div.actions",
      bundleButton(id, name, "Download bundle", name === "recommended" ? ".primary" : ""),
      tryLink(id, name),
    ),
  );
}
