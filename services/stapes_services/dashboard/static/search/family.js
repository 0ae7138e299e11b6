// A candidate's ancestors and children, generation by generation.

import { h, svg, swap } from "stapes/dom.js";
import { percent } from "stapes/figures.js";
import { legend } from "stapes/chart.js";
import { candidateAddress, card, chooser, empty, scroller } from "stapes/widgets.js";

const BOX = { width: 92, height: 26 };
const STEP = { x: 122, y: 36 };
const LEADERS = 7; // the picks, then the most accurate on the front
const [TOP, EDGE] = [24, 3];
const [MOST_ANCESTORS, MOST_CHILDREN, MOST_OFFERED] = [300, 8, 30];

/** The nearest ancestors first and, of a single candidate, the most accurate children. */
function relatives({ byId, rows }, foci) {
  const family = new Set(foci);
  for (const row of family) {
    if (family.size > MOST_ANCESTORS) break;
    for (const parent of row.parents) family.add(byId.get(parent));
  }
  const isChild = (row) => foci.length === 1 && row.parents.includes(foci[0].id);
  const children = rows.filter((row) => isChild(row) && row.val_accuracy != null);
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
    const skipping = members
      .filter((row) => row.generation > rows[0].generation)
      .flatMap((row) => row.parents);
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
    {
      href: candidateAddress(searchId, row.id),
      class: kind,
      "aria-label": `#${row.id}, ${accuracy}`,
    },
    svg("title", null, [...row.picks, row.description].join(" · ")),
    svg("rect", { x, y, ...BOX, rx: 6 }),
    svg("text", { x: x + 6, y: middle, class: "id" }, `#${row.id}`),
    svg("text", { x: x + BOX.width - 6, y: middle, "text-anchor": "end" }, accuracy),
  );
}

/** Draws into a `scroller`, and brings the first of newly chosen `foci` into sight. */
export function drawFamily(into, model, foci) {
  const { members, isCut } = relatives(model, foci);
  const { places, columns } = arrange(members);
  const links = members.flatMap((row) =>
    row.parents.map((id, i) => places.has(id) && link(places.get(id), places.get(row.id), i > 0)),
  );
  const heading = (row) =>
    svg(
      "text",
      { x: places.get(row.id).x, y: 9, class: "heading" },
      row.is_refit ? "Refit" : row.finalist ? "Finalist" : `Generation ${row.generation}`,
    );
  const size = {
    width: (columns.length - 1) * STEP.x + BOX.width + 2 * EDGE,
    height: Math.max(...[...places.values()].map(({ y }) => y)) + BOX.height + EDGE,
  };
  const inOrder = members.toSorted((a, b) => a.id - b.id);
  const boxes = inOrder.map((row) =>
    box(model.search.id, row, places.get(row.id), foci.includes(row)),
  );
  swap(
    into,
    svg(
      "svg",
      { ...size, class: "family", role: "group", "aria-label": "Ancestors and children" },
      columns.map(heading),
      links,
      boxes,
    ),
    isCut &&
      h(
        "p.note",
        `Up to ${MOST_ANCESTORS} ancestors and the ${MOST_CHILDREN} most accurate children are shown.`,
      ),
  );
  const chosen = foci.length === 1 ? String(foci[0].id) : "several";
  if (into.dataset.chosen === chosen) return;
  into.dataset.chosen = chosen;
  into.scrollLeft = places.get(foci[0].id).x + BOX.width + EDGE - into.clientWidth;
}

export const familyKey = () =>
  legend([
    ["line.dot", "Parent"],
    ["dashes.dot", "Second parent"],
    ["square", "On the front"],
    ["square.filled", "Whose family it is"],
  ]);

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
    const option = (row) => [
      row.id,
      `#${row.id} ${row.picks.join(", ") || percent(row.val_accuracy)}`,
    ];
    const one = model.byId.get(state.family);
    const offered = [...new Set([...front.slice(0, MOST_OFFERED), one].filter(Boolean))];
    list.offer([[0, "The leaders"], ...offered.map(option)], one?.id ?? 0);
    if (!front.length)
      return swap(body, empty("No family yet", "It grows from the measured candidates."));
    drawFamily(body, model, one ? [one] : front.slice(0, LEADERS));
  }
  const note = "With each one's validation accuracy.";
  return {
    node: card("Family tree", { note, tools: list.node }, h("div.medium", body), familyKey()),
    update,
  };
}
