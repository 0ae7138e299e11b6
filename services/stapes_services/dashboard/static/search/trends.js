// Fitness and hypervolume, generation by generation.

import { Chart, legend } from "stapes/chart.js";
import { h, swap } from "stapes/dom.js";
import { percent, withOrigin } from "stapes/figures.js";
import { card, empty } from "stapes/widgets.js";

/** A line with its points, dashed and hollow where the energy behind it is modelled. */
function series(model, key, tone, marker) {
  const rows = model.generations.filter((row) => row[key] != null);
  const data = () => ({ x: rows.map((row) => row.generation), y: rows.map((row) => row[key]) });
  const source = model.scored.find((row) => !row.finalist)?.origin.energy;
  const measured = source === "measured";
  const tip = (i) => [
    h("strong", withOrigin(rows[i][key].toFixed(3), source)),
    h("p.note", `Generation ${rows[i].generation} of ${model.search.id}`),
    h("p.note", `Best validation so far: ${percent(rows[i].best_accuracy)}`),
  ];
  const size = rows.length > 40 ? 0 : 6;
  return [
    {
      glyph: "line",
      data: data(),
      style: { line_color: tone, line_width: 1.6, line_dash: measured ? [] : [5, 3] },
    },
    {
      glyph: "scatter",
      data: data(),
      tip,
      style: {
        marker,
        size,
        line_color: tone,
        line_width: 1.5,
        fill_color: measured ? tone : "card",
      },
    },
  ];
}

function trendCard(title, note, lines, signal) {
  const chart = new Chart("low", signal);
  const [key, nothing] = [h("div"), h("div")];
  function update(model, other) {
    const [first] = lines[0];
    const values = model.generations.map((row) => row[first]).filter((value) => value != null);
    chart.node.hidden = !values.length;
    swap(
      nothing,
      !values.length && empty("No generation yet", "It is drawn as the search goes on."),
    );
    if (!values.length) return null;
    const entries = lines.map(([, , , swatch, name]) => [swatch, name]);
    swap(key, legend([...entries, other && ["triangle", other.search.id]]));
    return chart.draw({
      summary: `${title} went from ${values[0].toFixed(3)} to ${values.at(-1).toFixed(3)}.`,
      x: { whole: true },
      y: {},
      layers: [
        ...(other ? series(other, first, "other", "triangle") : []),
        ...lines.flatMap(([name, tone, marker]) => series(model, name, tone, marker)),
      ],
    });
  }
  return { node: card(title, { note }, chart.node, nothing, key), update };
}

export const fitnessCard = (signal) =>
  trendCard(
    "Fitness by generation",
    null,
    [
      ["best_fitness", "accent", "circle", "ring", "Best so far"],
      ["median_fitness", "dot", "square", "square.dot", "Median"],
    ],
    signal,
  );

export const hypervolumeCard = (signal) =>
  trendCard(
    "Hypervolume by generation",
    null,
    [["hypervolume", "accent", "circle", "ring", "Share of all trade-offs that the front covers"]],
    signal,
  );
