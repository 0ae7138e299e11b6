// The α, β and γ sliders. They re-rank what was measured, and change nothing in the search.

import { h } from "stapes/dom.js";
import { WEIGHTS } from "stapes/search/model.js";

const NAMES = { alpha: "α accuracy", beta: "β flash", gamma: "γ energy" };

/** `state.weights` is null while they are the search's own. */
export function weightSliders(state, config, onChange) {
  const names = Object.keys(WEIGHTS);
  const max = Math.max(1, ...names.map((name) => config[name]));
  const sliders = names.map((name) => {
    function oninput() {
      const { alpha, beta, gamma } = state.weights ?? config;
      change({ alpha, beta, gamma, [name]: input.valueAsNumber });
    }
    const input = h("input", {
      type: "range",
      min: 0,
      max,
      step: max / 100,
      "aria-label": NAMES[name],
      oninput,
    });
    return { name, input, output: h("output") };
  });
  const reset = h("button.quiet", { onclick: () => change(null) }, "Reset");

  function show() {
    for (const { name, input, output } of sliders) {
      input.value = (state.weights ?? config)[name];
      output.value = (state.weights ?? config)[name].toFixed(2);
    }
    reset.setAttribute("aria-disabled", !state.weights);
  }
  function change(weights) {
    state.weights = names.some((name) => weights && weights[name] !== config[name])
      ? weights
      : null;
    show();
    onChange();
  }
  show();
  return h(
    "div.weights",
    { role: "group", "aria-label": "Weights of the fitness" },
    sliders.map(({ name, input, output }) => h("div", h("span", NAMES[name]), input, output)),
    reset,
  );
}
