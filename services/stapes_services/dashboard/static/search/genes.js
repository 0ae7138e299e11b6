// Which genes are spreading, and which are dying out.

import { h, swap } from "stapes/dom.js";
import { count, percent } from "stapes/figures.js";
import { card, chooser, empty, scroller } from "stapes/widgets.js";

const [MOST_RISING, MOST_FALLING] = [7, 4];

const last = (values) => values.at(-1) ?? 0;
const change = ({ shares }) => last(shares) - (shares[0] ?? 0);

/** A share of three blocks swings widely by chance, so the changes are weighed by their carriers. */
function movers(alleles) {
  const weight = (each) =>
    change(each) * Math.sqrt(Math.max(each.carriers[0], last(each.carriers)));
  const sorted = alleles.filter((each) => each.shares[0] != null && each.shares.at(-1) != null);
  sorted.sort((a, b) => weight(b) - weight(a));
  const rising = sorted.filter((each) => change(each) > 0).slice(0, MOST_RISING);
  // Of a gene with two values, the one that falls says nothing new.
  const values = Map.groupBy(alleles, (each) => each.gene);
  const mirrors = ({ gene }) =>
    values.get(gene).length === 2 && rising.some((each) => each.gene === gene);
  const falling = sorted.filter((each) => change(each) < 0 && !mirrors(each)).slice(-MOST_FALLING);
  return [rising, falling].flatMap((some) => some.sort((a, b) => change(b) - change(a)));
}

function row(allele, names) {
  const cell = (share, i) => {
    const title = `Generation ${names[i]}: ${percent(share ?? 0, 0)} (${count(allele.carriers[i])})`;
    const text = share == null ? "–" : Math.round(100 * share);
    return h("td.heat", { "--share": share ?? 0, title }, h("span", text));
  };
  const points = Math.round(100 * change(allele));
  return h(
    "tr",
    h("th", { scope: "row" }, h("span.muted", allele.gene), " ", h("strong", allele.value)),
    allele.shares.map(cell),
    h("td.number", points ? `${points > 0 ? "▲" : "▼"} ${Math.abs(points)}` : "–"),
  );
}

export function genesCard(state) {
  let spread;
  const body = scroller("Share of each gene by generation");
  const list = chooser("Gene", (gene) => {
    state.gene = gene;
    update(spread);
  });
  function update(latest) {
    const { periods, alleles } = (spread = latest);
    const genes = [...new Set(alleles.map((each) => each.gene))];
    list.offer([["", "Biggest changes"], ...genes.map((gene) => [gene, gene])], state.gene);
    const shown = state.gene ? alleles.filter((each) => each.gene === state.gene) : movers(alleles);
    if (!shown.length) {
      return swap(
        body,
        empty("Nothing has spread yet", "That shows once two generations have ended."),
      );
    }
    const names = periods.map(([first, end]) => (first === end ? first : `${first}–${end}`));
    const head = h(
      "tr",
      h("th", { scope: "col" }, "Generation"),
      periods.map(([first]) => h("th.centred", { scope: "col" }, first)),
      h("th.number", { scope: "col" }, "Change"),
    );
    swap(
      body,
      h(
        "table.genes",
        h("thead", head),
        h(
          "tbody",
          shown.map((each) => row(each, names)),
        ),
      ),
    );
  }
  const note = "Percent of the candidates, or of their blocks.";
  return { node: card("Genes", { note, tools: list.node }, body), update };
}
