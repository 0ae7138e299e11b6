// A pick's test report. It gives figures only: test clips are not to be looked through.

import { h } from "stapes/dom.js";
import { percent, plural, sentence } from "stapes/figures.js";
import { intervalInWords } from "stapes/search/picks.js";
import { barList, card, warning } from "stapes/widgets.js";

const METHODS = {
  test_set: "On the test set, which was read once, after the picks were made.",
  each_speaker_held_out: "With each speaker held out in turn.",
};

const TITLES = { speakers: "By speaker", labels: "By label" };

/** Each part of the report that maps names to accuracies. */
function breakdown([key, shares]) {
  if (shares?.constructor !== Object) return null;
  const title = TITLES[key] ?? sentence(key);
  const worstFirst = Object.entries(shares).sort(([, a], [, b]) => a - b);
  return worstFirst.length > 0 && h("div", h("h3", title), barList(title, worstFirst));
}

export function testCard(test, caveats) {
  const summary = h(
    "div",
    h("p.large", percent(test.accuracy)),
    h("p.note", intervalInWords(test)),
    h("p.note", plural(test.clips, "clip")),
  );
  const parts = [summary, Object.entries(test).map(breakdown)];
  return card(
    "Test report",
    { note: METHODS[test.method] },
    h("div.test", parts),
    caveats.map((text) => warning(text)),
  );
}
