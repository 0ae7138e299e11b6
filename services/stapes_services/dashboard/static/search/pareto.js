// Every measured candidate, on two axes of the user's choice.

import { Chart, MOUSE, legend } from "stapes/chart.js";
import { h, swap } from "stapes/dom.js";
import { FIGURES, figureList, plural, scaled } from "stapes/figures.js";
import { labelOffsets } from "stapes/search/labels.js";
import { candidateAddress, card, chooser, empty } from "stapes/widgets.js";

const AXES = [
  "val_accuracy",
  "fitness",
  "energy_mj",
  "latency_ms",
  "cycles",
  "flash_bytes",
  "ram_bytes",
];
const nameOf = (key) => (key === "val_accuracy" ? "Validation accuracy" : FIGURES[key].name);

/** A board with no meter measures latency alone. On axes that have no origin, the board decides. */
function isMeasured(origin, { x, y }) {
  const sources = [x, y].map((key) => FIGURES[key].source).filter(Boolean);
  return (sources.length ? sources : ["latency"]).every((each) => origin[each] === "measured");
}

/** Those that no other beats on these two axes, joined as stairs. */
function staircase(rows, x, y) {
  const merit = (row, key) => row[key] * FIGURES[key].better;
  const sorted = rows.toSorted((a, b) => merit(b, x) - merit(a, x) || merit(b, y) - merit(a, y));
  const corners = [];
  for (const row of sorted) {
    const last = corners.at(-1);
    if (last && merit(row, y) <= merit(last, y)) continue;
    if (last) corners.push({ [x]: row[x], [y]: last[y] });
    corners.push(row);
  }
  return corners;
}

function layersOf(model, view, isOverlay) {
  const { x, y, weights } = view;
  const place = (rows) => ({
    x: rows.map((row) => scaled(x, row[x])),
    y: rows.map((row) => scaled(y, row[y])),
  });
  const { id } = model.search;
  const tone = isOverlay ? "other" : "accent";
  const marks = (rows, style) => ({
    glyph: "scatter",
    // Hollow where modelled, solid where measured.
    data: {
      ...place(rows),
      fill_alpha: rows.map((r) => Number(isMeasured(r.origin, view))),
    },
    style: { marker: isOverlay ? "triangle" : "circle", fill_color: style.line_color, ...style },
    open: (i) => (location.hash = candidateAddress(id, rows[i].id)),
    tip: (i) => [
      h(
        "strong",
        [`#${rows[i].id}`, isOverlay && `of ${id}`, ...rows[i].picks].filter(Boolean).join(" · "),
      ),
      h("p.note", rows[i].finalist ? "Finalist" : `Generation ${rows[i].generation}`),
      figureList(rows[i]),
    ],
  });
  const having = (test) => model.scored.filter(test);
  const stairs = model.origins.map((origin, group) => ({
    glyph: "line",
    data: place(
      staircase(
        having((row) => row.group === group),
        x,
        y,
      ),
    ),
    style: {
      line_color: tone,
      line_alpha: 0.6,
      line_dash: isMeasured(origin, view) ? [] : [4, 3],
    },
  }));
  const crowded = model.scored.length > 2000;
  const crowd = {
    size: crowded ? 3 : 5,
    line_color: isOverlay ? "other" : "dot",
    line_alpha: isOverlay ? 0.3 : 0.7,
  };
  const picks = having((row) => row.picks.length).sort((a, b) => a[x] - b[x]);
  const layers = [
    marks(
      having((row) => !row.on_front),
      crowd,
    ),
    ...stairs,
    marks(
      having((row) => row.on_front),
      { size: 7, line_color: tone, line_width: 1.6 },
    ),
    marks(picks, {
      marker: "diamond",
      size: 19,
      line_color: isOverlay ? "other" : "text",
      line_width: 1.8,
    }),
  ];
  if (isOverlay) return layers;
  const leaders = having((row) => weights && row.rank === 1);
  return [
    ...layers,
    marks(leaders, {
      marker: "square",
      size: 17,
      line_color: "accent",
      fill_color: null,
      line_width: 1.6,
    }),
    {
      glyph: "text",
      data: {
        ...place(picks),
        text: picks.map((row) => row.picks.join(", ")),
        ...labelOffsets(picks, model.scored, view),
      },
      style: {
        text_color: "text",
        text_align: "center",
        text_baseline: "middle",
        text_font_style: "bold",
        background_fill_color: "card",
        background_fill_alpha: 0.8,
      },
    },
  ];
}

function axis(key, models) {
  const { unit, better, source } = FIGURES[key];
  const sources = new Set(models.flatMap((model) => model.origins.map((origin) => origin[source])));
  const about = [unit, source && [...sources].join(" and ")].filter(Boolean).join(", ");
  return {
    label: `${nameOf(key)} (${about})`,
    log: better < 0,
    format: key === "cycles" ? "0.[0]a" : undefined,
  };
}

export function paretoCard(state, signal) {
  const chart = new Chart("tall", signal);
  const [key, nothing] = [h("div"), h("div")];
  let shown;
  const choosers = Object.entries({ y: "Up", x: "Across" }).map(([side, label]) => {
    const list = chooser(label, (choice) => {
      state[side] = choice;
      update(...shown);
    });
    list.offer(
      AXES.map((each) => [each, nameOf(each)]),
      state[side],
    );
    return list.node;
  });

  function update(model, other) {
    shown = [model, other];
    const models = shown.filter(Boolean);
    chart.node.hidden = key.hidden = !model.scored.length;
    swap(
      nothing,
      chart.node.hidden &&
        empty("Nothing is measured yet", "Each candidate appears here once a board has run it."),
    );
    if (chart.node.hidden) return null;
    const anyMeasured = models.some((each) => each.origins.some((o) => isMeasured(o, state)));
    swap(
      key,
      legend([
        ["ring.dot", anyMeasured ? "Modelled" : "Candidate (hollow: modelled)"],
        anyMeasured && ["solid.dot", "Measured"],
        ["ring", "Front in accuracy, energy and flash"],
        ["dashes", "Best on these two axes"],
        Object.keys(model.search.picks).length && ["diamond", "Pick"],
        state.weights && ["square", "Fittest by your weights"],
        other && ["triangle", `Search ${other.search.id}`],
      ]),
    );
    // What the points span: the chart, less its axes and its padding.
    const { clientWidth, clientHeight } = chart.node;
    const view = {
      ...state,
      widthPx: 0.89 * (clientWidth - 60),
      heightPx: 0.8 * (clientHeight - 45),
    };
    return chart.draw({
      summary: `${nameOf(state.y)} against ${nameOf(state.x)} of ${plural(model.scored.length, "candidate")}. The table of candidates has the same figures.`,
      x: axis(state.x, models),
      y: axis(state.y, models),
      zoom: true,
      layers: [...(other ? layersOf(other, view, true) : []), ...layersOf(model, view, false)],
    });
  }
  const note = MOUSE
    ? "Click a candidate to open it. Drag to zoom."
    : "Tap a candidate to open it.";
  return {
    node: card("Pareto front", { note, tools: choosers }, chart.node, nothing, key),
    update,
  };
}
