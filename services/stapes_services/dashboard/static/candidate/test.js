// A pick's test report. It gives figures only: test clips are not to be looked through.

import { h } from "stapes/dom.js";
import { percent, plural } from "stapes/figures.js";
import { episodesInWords, intervalInWords } from "stapes/search/picks.js";
import { barList, card, caveats } from "stapes/widgets.js";

const SCORE_ONE = 16384;
const METHODS = {
  test_set: "On the test set, which was read once, after the picks were made.",
  each_speaker_held_out: "With each speaker held out in turn.",
};

const worstFirst = (shares) => Object.entries(shares).sort(([, a], [, b]) => a - b);

function softestFirst({ accuracy, at_gains_db: shares }) {
  if (!Object.keys(shares).length) return [];
  const name = (gain) => (gain ? `${gain > 0 ? "+" : "−"}${Math.abs(gain)} dB` : "As recorded");
  return Object.entries({ ...shares, 0: accuracy })
    .sort(([a], [b]) => a - b)
    .map(([gain, share]) => [name(Number(gain)), share]);
}

const breakdown = (title, rows) =>
  rows.length > 0 && h("div", h("h3", title), barList(title, rows));

function rejection({ ways, shots, as_shipped, at_target }) {
  const line = (name, point) =>
    h(
      "p",
      h("strong", percent(point.accuracy)),
      ` with ${percent(point.unknown_accepted)} of unknown clips accepted`,
      h("span.note", `, at ${name} (cosine ${(point.threshold / SCORE_ONE).toFixed(3)})`),
    );
  return h(
    "div",
    h("h3", `Among unknown classes, ${ways}-way ${shots}-shot`),
    line("the shipped threshold", as_shipped),
    line("a threshold set on these clips", at_target),
  );
}

const rejections = ({ with_rejection, open_set }) => [with_rejection, open_set].map(rejection);

/** The two halves of an encoder's validation figure. */
export function episodesCard(episodes) {
  const summary = h(
    "div",
    h("p.large", percent(episodes.accuracy)),
    h("p.note", `${episodesInWords(episodes)}, with nothing rejected`),
  );
  const note = "On classes that it was not trained on.";
  return card("Validation episodes", { note }, h("div.test", summary, ...rejections(episodes)));
}

export function testCard(test, notes) {
  const summary = h(
    "div",
    h("p.large", percent(test.accuracy)),
    h("p.note", intervalInWords(test)),
    h("p.note", plural(test.clips, "clip")),
    test.episodes && h("p.note", episodesInWords(test.episodes)),
  );
  const parts = [
    summary,
    ...(test.episodes ? rejections(test.episodes) : []),
    breakdown("By speaker", worstFirst(test.speakers)),
    breakdown("By label, the worst first", worstFirst(test.labels)),
    breakdown("Softer and louder", softestFirst(test)),
  ];
  return card("Test report", { note: METHODS[test.method] }, h("div.test", parts), caveats(notes));
}
