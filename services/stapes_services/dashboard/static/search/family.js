// A candidate's ancestors and children, generation by generation.

import { h, svg, swap } from "stapes/dom.js";
import { percent } from "stapes/figures.js";
import { legend } from "stapes/chart.js";
import { candidateAddress, card, chooser, empty, scroller } from "stapes/widgets.js";

const BOX = { width: 88, height: 26 };
const STEP = { x: 122, y: 36 };
const [TOP, EDGE] = [24, 3];
const [MOST_ANCESTORS, MOST_CHILDREN, MOST_OFFERED] = [300, 8, 30];

/** The nearest ancestors first, and the most accurate children. */
function relatives({ byId, rows }, focus) {
  const family = new Set([focus]);
  for (const row of family) {
    if (family.size > MOST_ANCESTORS) break;
    for (const parent of row.parents) family.add(byId.get(parent));
  }
  const children = rows.filter((row) => row.parents.includes(focus.id) && row.val_accuracy != null);
  children.sort((a, b) => b.val_accuracy - a.val_accuracy);
  return {
    members: [...family, ...children.slice(0, MOST_CHILDREN)],
    isCut: family.size > MOST_ANCESTORS || children.length > MOST_CHILDREN,
  };
}

/** A column for each generation. Each member is as level with its parents as there is room for. */
function arrange(members) {
  const generations = [...Map.groupBy(members, (row) => row.generation)].sort(([a], [b]) => a - b);
  const places = new Map();
  generations.forEach(([, rows], column) => {
    const wish = (row) => places.get(row.parents[0])?.level ?? 0;
    // A line that skips a column must not run behind a box in it.
    const skipping = members.filter((row) => row.generation > rows[0].generation).flatMap((row) => row.parents);
    const taken = new Set(skipping.map((id) => places.get(id)?.level));
    for (const row of rows.toSorted((a, b) => wish(a) - wish(b))) {
      let level = 0;
      for (let each = 0; each <= taken.size; each++) {
        const nearer = Math.abs(each - wish(row)) < Math.abs(level - wish(row));
        if (!taken.has(each) && (taken.has(level) || nearer)) level = each;
      }
      taken.add(level);
      places.set(row.id, { level, x: EDGE + column * STEP.x, y: TOP + level * STEP.y });
    }
  });
  return { places, columns: generations.map(([, rows]) => rows[0]) };
}

function link(from, to, isSecond) {
  const [y1, y2] = [from.y, to.y].map((y) => y + BOX.height / 2);
  const turn = to.x - (STEP.x - BOX.width);
  const middle = (turn + to.x) / 2;
  const d = `M${from.x + BOX.width} ${y1}H${turn}C${middle} ${y1} ${middle} ${y2} ${to.x} ${y2}`;
  return svg("path", { d, class: isSecond ? "second" : null });
}

function box(searchId, row, { x, y }, isFocus) {
  const accuracy = row.val_accuracy == null ? "–" : percent(row.val_accuracy);
  const kind = isFocus ? "focus" : row.on_front ? "front" : null;
  const middle = y + BOX.height / 2;
  return svg(
    "a",
    { href: candidateAddress(searchId, row.id), class: kind, "aria-label": `#${row.id}, ${accuracy}` },
    svg("title", null, row.description),
    svg("rect", { x, y, ...BOX, rx: 6 }),
    svg("text", { x: x + 6, y: middle, class: "id" }, `#${row.id}`),
    svg("text", { x: x + BOX.width - 6, y: middle, "text-anchor": "end" }, accuracy),
  );
}

/** Draws into a `scroller`, and brings a newly chosen candidate into sight. */
export function drawFamily(into, model, focus) {
  const { members, isCut } = relatives(model, focus);
  const { places, columns } = arrange(members);
  const links = members.flatMap((row) =>
    row.parents.map((id, i) => places.has(id) && link(places.get(id), places.get(row.id), i > 0)),
  );
  const heading = (row) =>
    svg("text", { x: places.get(row.id).x, y: 9, class: "heading" }, row.finalist ? "Finalist" : `Generation ${row.generation}`);
  const size = {
    width: (columns.length - 1) * STEP.x + BOX.width + 2 * EDGE,
    height: Math.max(...[...places.values()].map(({ y }) => y)) + BOX.height + EDGE,
  };
  const inOrder = members.toSorted((a, b) => a.id - b.id);
  const boxes = inOrder.map((row) => box(model.search.id, row, places.get(row.id), row === focus));
  swap(
    into,
    svg("svg", { ...size, class: "family" }, columns.map(heading), links, boxes),
    isCut && h("p.note", `Up to ${MOST_ANCESTORS} ancestors and the ${MOST_CHILDREN} most accurate children are shown.`),
  );
  if (into.dataset.focus === String(focus.id)) return;
  into.dataset.focus = focus.id;
  into.scrollLeft = places.get(focus.id).x + BOX.width + EDGE - into.clientWidth;
}

export const familyKey = () =>
  legend([["line.dot", "Parent"], ["dashes.dot", "Second parent"], ["square", "On the front"]]);

export function familyCard(state) {
  let model;
  const body = scroller("Family tree");
  const list = chooser("Of", (id) => {
    state.family = Number(id);
    update(model);
  });
  function update(latest) {
    model = latest;
    const front = model.scored.filter((row) => row.on_front || row.picks.length);
    const standing = (row) => 2 * row.picks.includes("recommended") + Boolean(row.picks.length);
    front.sort((a, b) => standing(b) - standing(a) || b.val_accuracy - a.val_accuracy);
    const focus = model.byId.get(state.family) ?? front[0];
    if (!focus) return swap(body, empty("No family yet", "It grows from the measured candidates."));
    const option = (row) => [row.id, `#${row.id} ${row.picks.join(", ") || percent(row.val_accuracy)}`];
    list.offer([...new Set([...front.slice(0, MOST_OFFERED), focus])].map(option), focus.id);
    drawFamily(body, model, focus);
  }
  const note = "With each one's validation accuracy. Every candidate's page has its own.";
  return { node: card("Family tree", { note, tools: list.node }, h("div.medium", body), familyKey()), update };
}
