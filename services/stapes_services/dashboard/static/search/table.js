// The candidates, a page at a time.

import { request, save } from "stapes/api.js";
import { h, swap } from "stapes/dom.js";
import { FIGURES, count, figure, originInWords, sentence } from "stapes/figures.js";
import { filterBar, selection } from "stapes/search/filters.js";
import { action, badge, candidateLink, card, empty, prose, scroller } from "stapes/widgets.js";

const PAGE_ROWS = 12;
const SHOWN = ["fitness", "val_accuracy", "latency_ms", "energy_mj", "flash_bytes", "ram_bytes"];
const DESIGN_KEY =
  "`8k/256/288/16 peak` is the front end: sample rate, FFT size, hop, bands and normalisation. " +
  "`conv24k3s2` is a convolution with 24 channels, kernel 3 and stride 2, and `sep` a separable " +
  "one. `+` marks a residual block, `/max` its pool and `2d-` one over time and bands. " +
  "Last come the summary over time and any hidden `dense` layer.";
const COLUMNS = [
  { key: "rank", name: "Rank" },
  { key: "id", name: "Candidate", text: true },
  { key: "generation", name: "Gen." },
  ...SHOWN.map((key) => ({ key, ...FIGURES[key] })),
  { key: "description", name: "Design", text: true },
];

const designKey = () =>
  h("details.note", h("summary", "How to read a design"), h("p", prose(DESIGN_KEY)));

function rankCell({ rank, own_rank: own }) {
  const rise = own - rank;
  const title = `Rank ${own} by the search's weights`;
  const moved = rise
    ? h("span.moved", { title }, `${rise > 0 ? "▲" : "▼"}${Math.abs(rise)}`)
    : null;
  return h("td.number", moved, rank ?? h("span.faint", "–"));
}

function tags(row) {
  if (row.state !== "measured") return h("span", { title: row.failure }, badge(row.state));
  if (row.picks.length) return row.picks.map((name) => h("span.tag.strong", name));
  const stage = row.is_refit ? "refit" : row.finalist && "finalist";
  return [stage && h("span.tag", stage), row.on_front && h("span.tag", "front")];
}

const line = (searchId, row) =>
  h(
    "tr",
    rankCell(row),
    h("td", candidateLink(searchId, row.id), " ", tags(row)),
    h("td.number", row.finalist ? h("span.faint", "–") : row.generation),
    SHOWN.map((key) => h("td.number", figure(row, key, { unit: false }))),
    h("td.design", { title: row.description }, row.description),
  );

function originHeading({ origin }) {
  const text = origin ? `${sentence(originInWords(origin))}; ranked by themselves` : "Not measured";
  return h("tr.group", h("th", { colspan: COLUMNS.length, scope: "rowgroup" }, text));
}

/** The controller's lines, as the table has them now. */
async function saveCsv(searchId, rows, weights) {
  const text = await (await request(`dashboard/searches/${searchId}/candidates.csv`)).text();
  const [heading, ...rest] = text.trimEnd().split("\r\n");
  const lines = new Map(rest.map((each) => [parseInt(each), each]));
  const added = (cell) => (weights ? `,${cell ?? ""}` : "");
  const body = rows.map((row) => lines.get(row.id) + added(row.fitness?.toFixed(7)));
  // Without the mark at the start, Excel takes UTF-8 for a local code page.
  const whole = `\ufeff${[heading + added("fitness_by_your_weights"), ...body].join("\r\n")}\r\n`;
  save(new Blob([whole], { type: "text/csv" }), `stapes-${searchId}.csv`);
}

export function tableCard(state, config, sliders) {
  let model, rows;
  const [body, pager] = [scroller("Table of candidates"), h("div.pager")];
  const filters = filterBar(state, () => update(model));

  function heading({ key, name, unit, text, better }) {
    const sorted = state.sort === key;
    function onclick() {
      Object.assign(state, {
        sort: key,
        descending: sorted ? !state.descending : better > 0,
        page: 0,
      });
      update(model);
    }
    const order = sorted && (state.descending ? "descending" : "ascending");
    const label = [name, unit && unit !== "%" && h("span.faint", ` ${unit}`)];
    const button = h("button", { onclick, "data-key": key }, label);
    return h(text ? "th" : "th.number", { scope: "col", "aria-sort": order }, button);
  }

  function turner(label, step) {
    const possible = () => state.page + step >= 0 && (state.page + step) * PAGE_ROWS < rows.length;
    function onclick() {
      if (possible()) state.page += step;
      update(model);
    }
    return h("button", { onclick, "data-key": label, "aria-disabled": String(!possible()) }, label);
  }

  function update(latest) {
    model = latest;
    filters.update(model);
    rows = selection(model, state);
    state.page = Math.max(Math.min(state.page, Math.ceil(rows.length / PAGE_ROWS) - 1), 0);
    const start = state.page * PAGE_ROWS;
    const page = rows.slice(start, start + PAGE_ROWS);
    const lines = page.map((row, i) => [
      model.origins.length > 1 && (!i || row.group !== page[i - 1].group) && originHeading(row),
      line(model.search.id, row),
    ]);
    const none = model.rows.length
      ? empty("No candidate matches", "Loosen the filters above.")
      : empty("No candidates yet", "The first generation is being proposed.");
    const whole = h(
      "table.candidates",
      h("thead", h("tr", COLUMNS.map(heading))),
      h("tbody", lines),
    );
    swap(body, page.length ? whole : none);
    const range = `${count(start + 1)}–${count(start + page.length)} of ${count(rows.length)}`;
    swap(
      pager,
      page.length > 0 && [h("span.note", range), turner("Previous", -1), turner("Next", 1)],
    );
  }

  const csv = action("Download CSV", () => saveCsv(model.search.id, rows, state.weights));
  const key = config.preset !== "paper" && designKey();
  const note = "Move the weights to rank them anew. The search keeps its own.";
  return {
    node: card("Candidates", { note, tools: csv }, sliders, filters.node, body, pager, key),
    update,
  };
}
