// A search's overview, with its columns turned into candidates.

import { get } from "stapes/api.js";

export const WEIGHTS = { alpha: "accuracy_term", beta: "flash_term", gamma: "energy_term" };

export async function loadSearch(id, signal) {
  const { table, ...overview } = await get(`dashboard/searches/${id}`, signal);
  const columns = Object.entries(table.columns);
  const rows = table.columns.id.map((_, i) => {
    const row = { picks: [] };
    for (const [name, values] of columns) row[name] = values[i];
    row.group = row.origin;
    row.origin = table.origins[row.group];
    row.is_refit = row.finalist && row.generation > overview.search.progress.generation + 1;
    row.own_fitness = row.fitness;
    return row;
  });
  const byId = new Map(rows.map((row) => [row.id, row]));
  for (const [name, pick] of Object.entries(overview.search.picks))
    byId.get(pick.id).picks.push(name.replaceAll("_", " "));
  const scored = rows.filter((row) => row.fitness != null);
  const model = { ...overview, origins: table.origins, rows, byId, scored };
  reweigh(model, null);
  for (const row of scored) row.own_rank = row.rank;
  return model;
}

/** Sets each candidate's `fitness`, and its `rank` among those of its origin. Null: the search's. */
export function reweigh(model, weights) {
  const terms = Object.entries(WEIGHTS);
  for (const row of model.scored) {
    row.fitness = weights
      ? terms.reduce((sum, [name, term]) => sum + weights[name] * row[term], 0)
      : row.own_fitness;
  }
  const ranked = model.origins.map(() => 0);
  model.scored.sort((a, b) => b.fitness - a.fitness || a.id - b.id);
  for (const row of model.scored) row.rank = ++ranked[row.group];
}

export const isUnfinished = (search) => ["queued", "running"].includes(search.state);
