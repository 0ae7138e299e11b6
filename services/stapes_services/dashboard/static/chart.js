// A BokehJS plot that can be drawn again without losing its zoom.
// No user's text goes on the canvas: Bokeh would read `$$…$$` in it as TeX.

import { h, swap } from "stapes/dom.js";
import { colour, theme } from "stapes/theme.js";

const FONT = { font: "system-ui, sans-serif", size: "11px" };
const REACH_PX = 18;
export const MOUSE = matchMedia("(pointer: fine)").matches; // a finger must be left to scroll the page
const LOG_STEPS = [[1], [1, 2, 5], [1, 1.5, 2, 3, 5, 7]];

// Bokeh styles itself with elements that it makes, from the moment that it loads, which is after
// this module. The page's policy admits only those that carry its nonce.
const { nonce } = document.querySelector("script[nonce]");
const createElement = document.createElement.bind(document);
document.createElement = (tag, options) =>
  Object.assign(createElement(tag, options), tag === "style" && { nonce });

let RoundLogTicker;

const library = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve)).then(() => {
  // Over less than two decades, Bokeh's own ticks are evenly spaced and crowd at one end.
  RoundLogTicker = class extends Bokeh.LogTicker {
    get_ticks_no_defaults(low, high, ...rest) {
      const first = Math.floor(Math.log10(low));
      const decades = Array.from({ length: 12 }, (_, i) => 10 ** (first + i));
      const major = LOG_STEPS.map((steps) =>
        decades.flatMap((decade) => steps.map((s) => s * decade)),
      )
        .map((ticks) => ticks.filter((tick) => tick >= low && tick <= high))
        .find((ticks) => ticks.length >= 4);
      return major ? { major, minor: [] } : super.get_ticks_no_defaults(low, high, ...rest);
    }
  };
});

export class Chart {
  #canvas = h("div.canvas", { role: "img" });
  #tip = h("div.tip", { hidden: true });
  #reset = h("button.reset", { hidden: true, onclick: () => this.#unzoom() }, "Reset zoom");
  #queue = Promise.resolve();
  #pressedAt = null;
  #plan;
  #shape;
  #view;
  #sources;

  constructor(size, signal) {
    this.node = h(`div.chart.${size}`, this.#canvas, this.#tip, this.#reset);
    theme.addEventListener("change", () => this.#plan && this.draw(this.#plan), { signal });
    signal.addEventListener("abort", () => this.#queue.then(() => this.#discard()));
    this.#canvas.addEventListener("pointermove", (event) => this.#hover(event));
    this.#canvas.addEventListener("pointerleave", () => (this.#tip.hidden = true));
    this.#canvas.addEventListener("pointerdown", (event) => (this.#pressedAt = event));
    this.#canvas.addEventListener("click", (event) => this.#click(event));
  }

  /**
   * `plan` is `{summary, x, y, zoom, layers}`, and an axis `{label, log, whole, format}`.
   * A layer is `{glyph, data, style, tip(i), open(i)}`, where `data` has `x`, `y` and any other
   * property that differs from point to point. Colours in `style` are the style sheet's names.
   */
  draw(plan) {
    this.#plan = plan;
    this.#canvas.setAttribute("aria-label", plan.summary);
    this.#queue = this.#queue.then(() => library).then(() => this.#show(plan));
    return this.#queue;
  }

  async #show(plan) {
    if (plan !== this.#plan || !this.node.isConnected) return;
    const looks = plan.layers.map(({ glyph, style }) => [glyph, style]);
    const shape = JSON.stringify([plan.x, plan.y, looks, colour("text")]);
    if (shape === this.#shape) {
      plan.layers.forEach((layer, i) => (this.#sources[i].data = layer.data));
      return this.#view.ready;
    }
    this.#shape = shape;
    this.#discard();
    this.#reset.hidden = true;
    const plot = emptyPlot(plan);
    this.#sources = plan.layers.map((layer) => addLayer(plot, layer));
    plot.on_event("rangesupdate", () => (this.#reset.hidden = false));
    this.#view = await Bokeh.Plotting.show(plot, this.#canvas);
    // No key does anything in a plot, and its focus would not show.
    this.#view.canvas_view.events_el.removeAttribute("tabindex");
  }

  /** Bokeh keeps every document that it has shown, data and all. */
  #discard() {
    const shown = this.#view?.model.document;
    this.#view = null;
    if (!shown) return;
    shown.views_manager.clear();
    Bokeh.documents.splice(Bokeh.documents.indexOf(shown), 1);
  }

  #unzoom() {
    this.#view.reset();
    this.#reset.hidden = true;
  }

  /** The nearest point in reach that has a tip. Of two alike, the one drawn on top. */
  #nearest(event) {
    if (!this.#view) return null;
    const box = this.#canvas.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const { x_scale, y_scale, bbox } = this.#view.frame;
    let [best, least] = [null, REACH_PX];
    for (const layer of this.#plan.layers.filter((each) => each.tip)) {
      const [xs, ys] = [x_scale.v_compute(layer.data.x), y_scale.v_compute(layer.data.y)];
      for (let i = 0; i < xs.length; i++) {
        const distance = Math.hypot(xs[i] - x, ys[i] - y);
        if (distance <= least && bbox.contains(xs[i], ys[i])) {
          [best, least] = [{ layer, i, x: xs[i], y: ys[i], box }, distance];
        }
      }
    }
    return best;
  }

  #hover(event) {
    const found = event.buttons ? null : this.#nearest(event);
    this.#tip.hidden = !found;
    this.#canvas.classList.toggle("over-link", Boolean(found?.layer.open));
    if (!found) return;
    const { layer, i, x, y, box } = found;
    swap(this.#tip, layer.tip(i));
    const { offsetWidth: width, offsetHeight: height } = this.#tip;
    const left = Math.max(Math.min(x - width / 2, box.width - width), 0);
    this.#tip.style.translate = `${left}px ${y > height + 14 ? y - height - 12 : y + 12}px`;
  }

  #click(event) {
    const start = this.#pressedAt ?? event;
    if (Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4) return;
    const found = this.#nearest(event);
    if (found?.layer.open) found.layer.open(found.i);
    else this.#hover(event);
  }
}

function emptyPlot({ x, y, zoom }) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_both",
    tools: zoom && MOUSE ? [new Bokeh.BoxZoomTool()] : [],
    toolbar_location: null,
    context_menu: null,
    x_axis_type: x.log ? "log" : "linear",
    y_axis_type: y.log ? "log" : "linear",
    x_range: new Bokeh.DataRange1d({ range_padding: zoom ? 0.12 : 0.06 }),
    y_range: new Bokeh.DataRange1d({ range_padding: zoom ? 0.24 : 0.16, default_span: 0.1 }),
    background_fill_color: colour("card"),
    border_fill_color: colour("card"),
    outline_line_color: null,
    lod_threshold: null,
    min_border_right: 12,
  });
  dress(plot.xaxes[0], plot.xgrids[0], x, 6);
  dress(plot.yaxes[0], plot.ygrids[0], y, zoom ? 6 : 4);
  return plot;
}

function dress(axis, grid, { label, log, whole, format = "0,0.[000]" }, ticks) {
  const ticker = log
    ? new RoundLogTicker({ desired_num_ticks: ticks })
    : new Bokeh.BasicTicker({ desired_num_ticks: ticks, min_interval: whole ? 1 : 0 });
  axis.setv({
    ticker,
    formatter: new Bokeh.NumeralTickFormatter({ format }),
    axis_label: label ?? "",
    axis_label_text_font_style: "normal",
    axis_line_color: null,
    major_tick_line_color: null,
    minor_tick_line_color: null,
    major_tick_out: 0,
    major_label_policy: new Bokeh.NoOverlap({ min_distance: 6 }),
  });
  for (const part of ["axis_label", "major_label"]) {
    axis[`${part}_text_color`] = colour("muted");
    axis[`${part}_text_font`] = FONT.font;
    axis[`${part}_text_font_size`] = FONT.size;
  }
  grid.setv({ ticker, grid_line_color: colour("rule") });
}

function addLayer(plot, { glyph, data, style }) {
  const source = new Bokeh.ColumnDataSource({ data });
  const fields = Object.keys(data).map((name) => [name, { field: name }]);
  const fixed = Object.entries(style).map(([name, value]) => [
    name,
    name.endsWith("color") && value ? colour(value) : value,
  ]);
  const text = glyph === "text" && { text_font: { value: FONT.font }, text_font_size: FONT.size };
  plot[glyph]({ source, ...Object.fromEntries([...fields, ...fixed]), ...text });
  return source;
}

/** Entries are `[kind of swatch, text]`. */
export const legend = (entries) =>
  h(
    "ul.legend",
    entries.filter(Boolean).map(([kind, text]) => h("li", h(`span.swatch.${kind}`), text)),
  );
