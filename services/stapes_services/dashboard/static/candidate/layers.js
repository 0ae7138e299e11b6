// A candidate's network from PCM to logits: its wiring, each layer's shape, and what it costs.

import { h, svg } from "stapes/dom.js";
import { count, plural, sentence, withOrigin } from "stapes/figures.js";
import { bar, card, scroller, table } from "stapes/widgets.js";

const ROW_PX = 44; // as `table.layers td` in the style sheet
const [WIDTH_PX, TRUNK_PX, BRANCH_PX] = [112, 62, 8];
const NAMES = { input: "Front end", conv: "Convolution", depthwise: "Depthwise" };
const FAMILIES = { input: "input", conv: "weighted", depthwise: "light", dense: "weighted" };
const COSTS = {
  cycles: count,
  flash_bytes: (bytes) => `${count(bytes)} B`,
  ram_bytes: (bytes) => `${count(bytes)} B`,
};

const sizes = (values) => values.filter((size) => size > 1).join("×") || "1";

function about(layer, frontEnd) {
  if (layer.kind === "input") {
    const { sample_rate_hz: rate, fft_size: fft, hop_samples: hop, mel_bands: bands } = frontEnd;
    return `${rate / 1000} kHz · FFT ${fft} · hop ${hop} · ${bands} bands`;
  }
  const moves = (pair) => pair.some((size) => size > 1);
  return [
    layer.kind !== "dense" &&
      (moves(layer.window) || layer.weights) &&
      `window ${sizes(layer.window)}`,
    layer.weights && moves(layer.stride) && `stride ${sizes(layer.stride)}`,
    layer.weights && plural(layer.weights, "weight"),
    layer.relu && "ReLU",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Each output is a box, as wide as it is long in time and as tall as it has values at a time. */
function wiring(layers) {
  const depth = ({ shape }) => shape[1] * shape[2];
  const longest = Math.max(...layers.map(({ shape }) => shape[0]));
  const deepest = Math.max(...layers.map(depth));
  const middle = (position) => (position + 0.5) * ROW_PX;
  const wires = layers.flatMap((layer, position) =>
    layer.inputs.map((source) => {
      const [from, to] = [middle(source), middle(position)];
      const side = BRANCH_PX * (layer.inputs.length > 1 ? 1 : 2);
      const bend = `H${side + 6}q-6 0 -6 6V${to - 6}q0 6 6 6H${TRUNK_PX}`;
      return svg("path", { d: `M${TRUNK_PX} ${from}${source === position - 1 ? `V${to}` : bend}` });
    }),
  );
  const boxes = layers.map((layer, position) => {
    const width = 10 + 66 * Math.sqrt(layer.shape[0] / longest);
    const height = 6 + 24 * Math.sqrt(depth(layer) / deepest);
    const place = { x: TRUNK_PX - width / 2, y: middle(position) - height / 2 };
    return svg("rect", { ...place, width, height, rx: 3, class: FAMILIES[layer.kind] });
  });
  const size = { width: WIDTH_PX, height: layers.length * ROW_PX };
  return svg("svg", { ...size, class: "wiring", "aria-hidden": "true" }, wires, boxes);
}

export function layersCard({ layers, candidate }) {
  const most = (key) => Math.max(...layers.map((layer) => layer.cost?.[key] ?? 0));
  const cost = (layer, key) =>
    layer.cost
      ? h(
          "div.cost",
          withOrigin(COSTS[key](layer.cost[key]), "modelled"),
          bar(layer.cost[key] / most(key)),
        )
      : h("span.faint", "–");
  const rows = layers.map((layer, position) => {
    const reads = layer.inputs.some((source) => source !== position - 1);
    return h(
      "tr",
      !position && h("td.diagram", { rowspan: layers.length }, wiring(layers)),
      h(
        "td",
        h("span.faint", `${position} `),
        h("strong", NAMES[layer.kind] ?? sentence(layer.kind)),
        reads && h("span.muted", ` of ${layer.inputs.join(" and ")}`),
        h("div.note", about(layer, candidate.genome.front_end)),
      ),
      h("td", h("code", sizes(layer.shape))),
      h("td.number", layer.macs ? count(layer.macs) : h("span.faint", "–")),
      Object.keys(COSTS).map((key) => h("td.number", cost(layer, key))),
    );
  });
  const list = table(
    ["Network", "Layer", "Output", ">MACs", ">Cycles", ">Flash", ">RAM in use"],
    rows,
  );
  list.classList.add("layers");
  const note =
    candidate.build.engine === "compiled"
      ? "Shapes are time × bands × channels. A layer's costs are the compiler's estimates; the figures above add the runtime."
      : "Shapes are time × bands × channels. For each layer's cycles on the interpreter, run stapes profile on the bundle's model.";
  return card("Layers", { note }, scroller("Layers", list));
}
