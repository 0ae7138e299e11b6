// A listener's misses against its false accepts on long streams, and its battery.

import { h } from "stapes/dom.js";
import { count, percent, plural, withOrigin } from "stapes/figures.js";
import { card, scroller, table } from "stapes/widgets.js";

const USUAL_DB = 10;
const modelled = (text) => withOrigin(text, "modelled");
const row = (...cells) =>
  h(
    "tr",
    cells.map((cell) => h("td.number", cell)),
  );

/** For a pick's card. */
export function streamNotes({ levels, battery }) {
  const { as_shipped: point, awake_share: awake } = levels.find((at) => at.snr_db === USUAL_DB);
  const errors = `${percent(point.missed_share)} missed, ${percent(point.others_accepted_share)} of other words accepted`;
  const days = modelled(`${battery.cr2032_days.toFixed(1)} days`);
  return [
    h("p.note", `On streams at ${USUAL_DB} dB: ${errors}`),
    h("p.note", modelled(percent(awake)), " awake, at most ", days, " on a CR2032"),
  ];
}

function asShipped(levels) {
  const headings = [">SNR", ">Missed", ">Other words accepted", ">False accepts"];
  const rows = levels.map(({ snr_db, as_shipped: point, awake_share }) =>
    row(
      `${snr_db} dB`,
      percent(point.missed_share),
      percent(point.others_accepted_share),
      count(point.false_accepts),
      point.false_accepts_per_hour.toFixed(1),
      point.most_false_accepts_per_hour.toFixed(1),
      modelled(percent(awake_share)),
    ),
  );
  const all = [...headings, ">An hour", ">Poisson's 95% bound", ">CPU awake"];
  return scroller("At the shipped threshold", table(all, rows));
}

function curves(levels) {
  const cell = (point) =>
    `${percent(point.missed_share)} · ${point.false_accepts_per_hour.toFixed(1)}`;
  const rows = levels[0].curve.map(({ threshold }, i) =>
    row(threshold.toFixed(1), ...levels.map((level) => cell(level.curve[i]))),
  );
  const headings = [">Threshold", ...levels.map((level) => `>${level.snr_db} dB`)];
  const title = "Missed · false accepts an hour, at other thresholds";
  return h("div", h("h3", title), scroller(title, table(headings, rows)));
}

export function streamsCard(title, report) {
  const { played, battery, levels, listening } = report;
  const note =
    `${report.unique_hours.toFixed(2)} unique hours: ${plural(played.keywords, "keyword")}, ` +
    `${plural(played.other_words, "other word")} and ${played.noise_s.toFixed(0)} s of noise. ` +
    `The threshold of ${listening.threshold} was chosen on validation streams.`;
  const current = h(
    "p",
    "Modelled, with the radio left out: ",
    modelled(`${battery.average_ma.toFixed(2)} mA`),
    `, of which the microphone takes ${percent(battery.microphone_share, 0)}; at most `,
    modelled(`${battery.cr2032_days.toFixed(1)} days`),
    " on a CR2032.",
  );
  return card(title, { note }, h("div.stack", asShipped(levels), current, curves(levels)));
}
