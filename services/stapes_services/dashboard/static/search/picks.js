// The four picks, always side by side, so that a useless one is plain to see.

import { h } from "stapes/dom.js";
import { figure, figureList, percent, sentence } from "stapes/figures.js";
import { bundleButton, candidateLink } from "stapes/widgets.js";

const MEANINGS = {
  recommended: "Least energy within a point of the best",
  fittest: "Highest fitness",
  accurate: "Best validation accuracy",
  fastest: "Least latency",
  before_refit: "The design, as tested",
};

export const intervalInWords = ({ interval }) =>
  `95%: ${interval.map((end) => percent(end)).join(" to ")}`;

export function pickCards({ id, picks }) {
  return Object.entries(picks).map(([name, pick]) =>
    h(
      "section.card.pick",
      { "aria-label": sentence(name), "data-pick": name },
      h("div.spread", h("h2", sentence(name)), candidateLink(id, pick.id, name)),
      h("p.note", pick.test ? MEANINGS[name] : "Trained again on every clip"),
      h("p.large", figure(pick, "test_accuracy"), h("span.note", " in test")),
      h("p.note", pick.test ? intervalInWords(pick.test) : "It has no figure of its own"),
      figureList(pick),
      bundleButton(id, name, "Download bundle", name === "recommended" ? ".primary" : ""),
    ),
  );
}
