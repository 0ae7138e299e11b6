// The page of one search, kept up to date while it runs.

import { download, get, report, send } from "stapes/api.js";
import { h, swap, userText } from "stapes/dom.js";
import { duration, originKey, plural, when } from "stapes/figures.js";
import { keepFresh, nextEvent } from "stapes/live.js";
import { familyCard } from "stapes/search/family.js";
import { genesCard } from "stapes/search/genes.js";
import { isUnfinished, loadSearch, reweigh } from "stapes/search/model.js";
import { paretoCard } from "stapes/search/pareto.js";
import { pickCards } from "stapes/search/picks.js";
import { counts, progressCard } from "stapes/search/progress.js";
import { tableCard } from "stapes/search/table.js";
import { fitnessCard, hypervolumeCard } from "stapes/search/trends.js";
import { weightSliders } from "stapes/search/weights.js";
import {
  action,
  announce,
  badge,
  caveats,
  chooser,
  searchAddress,
  warning,
} from "stapes/widgets.js";

// What the user has chosen for each search. It outlasts a visit to a candidate.
const choices = new Map();
const firstChoices = () => ({
  ...{ x: "energy_mj", y: "val_accuracy", weights: null, gene: "", family: null },
  ...{ shown: "all", words: "", bounds: {}, sort: "rank", descending: false, page: 0 },
});

function title(search) {
  const { dataset, config } = search;
  const setting = [
    plural(dataset.labels.length, "label"),
    config.task === "fewshot" && `few-shot encoder to ${config.embedding_size} values`,
    config.preset !== "default" && `${config.preset} preset`,
    config.strategy !== "default" && `${config.strategy} strategy`,
    `${search.engine} engine`,
    search.board,
    search.boards === "finalists" && `finalists on ${search.finalist_board ?? "real boards"}`,
    config.max_latency_ms && `≤ ${config.max_latency_ms} ms`,
    config.max_flash_kb && `≤ ${config.max_flash_kb} kB of flash`,
    config.max_ram_kb && `≤ ${config.max_ram_kb} kB of RAM`,
    config.time_budget_s && `time budget of ${duration(config.time_budget_s)}`,
    `started ${when(search.created_at)}`,
  ];
  const unbroken = (part, i) => [i > 0 && " · ", h("span.unbroken", part)];
  return [
    h("div.heading", h("h1", userText(dataset.name)), h("code", search.id), badge(search.state)),
    [setting, counts(search)].map((parts) => h("p.note", parts.filter(Boolean).map(unbroken))),
  ];
}

function buttons(search, refresh) {
  const order = (verb) => () => send("POST", `searches/${search.id}/${verb}`).then(refresh);
  const stranded = search.progress.waiting_for?.startsWith("a controller");
  const stopped = stranded || ["cancelled", "failed"].includes(search.state);
  const saveReport = () =>
    download(`dashboard/searches/${search.id}/report`, `stapes-${search.id}.html`);
  return [
    action("Save report", saveReport),
    isUnfinished(search) && action("Cancel", order("cancel"), { key: "turn" }),
    stopped && action("Resume", order("resume"), { kind: ".primary", key: "turn" }),
  ];
}

function unlike({ search: one }, { search: other }) {
  const differ = (key) =>
    one[key] && other[key] && JSON.stringify(one[key]) !== JSON.stringify(other[key]);
  const differences = [
    one.dataset.id !== other.dataset.id && "data, so accuracy and hypervolume can't be compared",
    differ("board") && "kind of board, so latency and energy can't be compared",
    differ("fitness") && "scale of fitness, so fitness can't be compared",
  ].filter(Boolean);
  return (
    differences.length > 0 &&
    warning(`Search ${other.id} differs in its ${differences.join("; and in its ")}.`)
  );
}

export async function showSearch(page, id) {
  const { signal } = page;
  const state = choices.get(id) ?? choices.set(id, firstChoices()).get(id);
  let model = await loadSearch(id, signal);
  const { config } = model.search;
  let other = null;
  let genesStage = null; // they change only when a stage ends

  const [heading, actions, progress, picks, notes] = [
    "div",
    "div.tools",
    "div",
    "div.picks",
    "div.stack",
  ].map((tag) => h(tag));
  const plots = [paretoCard(state, signal), fitnessCard(signal), hypervolumeCard(signal)];
  const table = tableCard(state, config, weightSliders(state, config, drawRanking));
  const [genes, family] = [genesCard(state), familyCard(state)];
  const overlays = chooser("Overlay", (choice) => overlay(choice).catch(announce));

  function drawRanking() {
    for (const each of [model, other].filter(Boolean)) reweigh(each, state.weights);
    table.update(model);
    return plots[0].update(model, other);
  }

  function draw() {
    const { search } = model;
    swap(heading, title(search));
    swap(actions, !report && buttons(search, refresh));
    swap(progress, progressCard(model));
    swap(picks, pickCards(search));
    swap(notes, caveats(search.caveats), other && unlike(model, other));
    const drawn = [drawRanking(), ...plots.slice(1).map((plot) => plot.update(model, other))];
    family.update(model);
    return Promise.all(drawn);
  }

  async function drawGenes() {
    const stage = `${model.search.progress.phase} ${model.search.progress.generation}`;
    if (stage === genesStage) return;
    genes.update(await get(`dashboard/searches/${id}/genes`, signal));
    genesStage = stage;
  }

  async function refresh() {
    const latest = await loadSearch(id, signal);
    if (latest.last_event_id < model.last_event_id) return; // a later request came back first
    model = latest;
    if (other && isUnfinished(other.search)) await loadOther(other.search.id);
    await draw();
    await drawGenes();
  }

  async function loadOther(otherId) {
    const loaded = otherId ? await loadSearch(otherId, signal) : null;
    if (otherId === state.overlay) other = loaded;
  }

  async function overlay(otherId) {
    await loadOther((state.overlay = otherId));
    history.replaceState(null, "", searchAddress(id) + (otherId ? `?overlay=${otherId}` : ""));
    await draw();
  }

  async function offerOverlays() {
    const others = (await get("searches", signal)).filter((each) => each.id !== id).reverse();
    const options = others.map((each) => [each.id, `${each.id} · ${each.dataset.name}`]);
    overlays.offer([["", "None"], ...options], state.overlay ?? "");
    overlays.node.hidden = !others.length;
  }

  overlays.node.hidden = true;
  page.show(
    `${model.search.dataset.name} ${id}`,
    h("header.title", heading, h("div.tools", overlays.node, actions)),
    progress,
    picks,
    notes,
    h(
      "div.plots",
      plots.map((plot) => plot.node),
    ),
    table.node,
    h(config.generations > 4 ? "div.stack" : "div.halves", genes.node, family.node),
    originKey(),
  );
  await Promise.all([drawGenes(), draw()]);
  if (report) return;
  const wanted = page.query.get("overlay") ?? state.overlay;
  if (/^\w+$/.test(wanted ?? "")) await overlay(wanted).catch(announce);
  offerOverlays().catch(announce);
  const isLive = () => model.search.state !== "done" || (other && isUnfinished(other.search));
  keepFresh({
    ...page,
    wait: () => isLive() && nextEvent(id, model.last_event_id, signal),
    refresh: () => isLive() && refresh(),
  });
}
