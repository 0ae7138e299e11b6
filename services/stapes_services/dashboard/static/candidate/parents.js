// What a candidate changed in each parent, and what that gained.

import { h } from "stapes/dom.js";
import { FIGURES, percent, withOrigin } from "stapes/figures.js";
import { candidateLink, card, empty, scroller } from "stapes/widgets.js";

const signed = (value, text) => `${value < 0 ? "−" : "+"}${text(Math.abs(value))}`;

function gains(child, parent) {
  if (child.val_accuracy == null || parent.val_accuracy == null) return null;
  const points = signed(child.val_accuracy - parent.val_accuracy, (share) =>
    (100 * share).toFixed(1),
  );
  // A finalist costs what its parent does, and may have been measured on another kind of board.
  const costs =
    child.origin && parent.origin && !child.finalist ? ["energy_mj", "flash_bytes"] : [];
  const cost = (key) => {
    const text = signed(child[key] / parent[key] - 1, (share) => percent(share, 0));
    return [
      " · ",
      withOrigin(text, child.origin[FIGURES[key].source]),
      ` ${FIGURES[key].name.toLowerCase()}`,
    ];
  };
  return h("span.note", `${points} points`, costs.map(cost));
}

const change = ({ gene, before, after }) =>
  h(
    "li",
    h("span.muted", gene),
    h(
      "span",
      before == null
        ? "added: "
        : [after == null && "taken out: ", h("del", before), after != null && " → "],
      after != null && h("ins", after),
    ),
  );

export function parentsCard({ candidate, parents }, model) {
  const { id } = model.search;
  const same = candidate.finalist ? "The same design, trained anew." : "The same genes.";
  const sections = parents.map((parent) =>
    h(
      "div.parent",
      h(
        "div.spread",
        h("h3", "From ", candidateLink(id, parent.id)),
        gains(model.byId.get(candidate.id), model.byId.get(parent.id)),
      ),
      parent.changes.length ? h("ul.changes", parent.changes.map(change)) : h("p.muted", same),
    ),
  );
  const none = empty("No parents", "It was not bred from other candidates.");
  return card(
    "Parents and what changed",
    {},
    sections.length ? h("div.medium", scroller("Changes", h("div.stack", sections))) : none,
  );
}
