// The confusion matrix, and the wrong clips behind each of its cells.

import { report } from "stapes/api.js";
import { h, pathText, swap, userText } from "stapes/dom.js";
import { count, plural } from "stapes/figures.js";
import { playButton } from "stapes/player.js";
import { card, empty, scroller } from "stapes/widgets.js";

const MOST_LABELS = 50;

const total = (cells) => cells.reduce((sum, [, , clips]) => sum + clips, 0);

/** All of them or, if they would not fit a screen, those of the commonest mistakes. */
function labelsToShow(present, mistaken) {
  if (present.length <= MOST_LABELS) return present;
  const involved = new Set(
    mistaken.toSorted((a, b) => b[2] - a[2]).flatMap(([said, heard]) => [said, heard]),
  );
  return [...involved].slice(0, MOST_LABELS).sort((a, b) => a - b);
}

function matrix(labels, shown, confusion, onChoice) {
  const rows = Map.groupBy(confusion, ([said]) => said);
  const worst = Math.max(
    1,
    ...confusion.filter(([said, heard]) => said !== heard).map((cell) => cell[2]),
  );
  function cell(said, heard) {
    const clips = rows.get(said)?.find((each) => each[1] === heard)?.[2];
    if (!clips) return h("td.heat");
    if (said === heard) {
      const share = clips / total(rows.get(said));
      return h("td.heat", { "--share": share }, h("span", clips));
    }
    const name = `${labels[said]} taken for ${labels[heard]}: ${plural(clips, "clip")}`;
    const onclick = (event) => onChoice(event.currentTarget, said, heard);
    const button = h(
      "button",
      { onclick, title: name, "aria-label": name, "aria-pressed": "false" },
      clips,
    );
    return h("td.heat.wrong", { "--share": 0.25 + (0.75 * clips) / worst }, button);
  }
  const name = (label, scope) => h("th", { scope, title: labels[label] }, userText(labels[label]));
  const upright = shown.every((label) => labels[label].length <= 3);
  return h(
    upright ? "table.matrix" : "table.matrix.turned",
    h(
      "thead",
      h(
        "tr",
        h("td"),
        shown.map((label) => name(label, "col")),
      ),
    ),
    h(
      "tbody",
      shown.map((said) =>
        h(
          "tr",
          name(said, "row"),
          shown.map((heard) => cell(said, heard)),
        ),
      ),
    ),
  );
}

export function mistakeCards({ confusion, wrong }, dataset) {
  const { labels } = dataset;
  const mistaken = confusion.filter(([said, heard]) => said !== heard);
  const [list, summary] = [scroller("Wrong clips"), h("span", { role: "status" })];
  const cellOf = (clip) => `${clip.label} ${clip.verdict}`;
  const commonest = wrong.map(cellOf); // they come one from each cell in turn, the fullest first
  let pressed = null;

  function showClips(belongs) {
    const clips = wrong.filter((clip) => belongs(clip.label, clip.verdict));
    clips.sort((a, b) => commonest.indexOf(cellOf(a)) - commonest.indexOf(cellOf(b)));
    const all = total(mistaken.filter(([said, heard]) => belongs(said, heard)));
    const item = (clip) =>
      h(
        "li",
        playButton(dataset.id, "validation", clip),
        h(
          "span",
          h("strong", userText(labels[clip.label])),
          h("span.muted", " taken for "),
          h("strong", userText(labels[clip.verdict])),
        ),
        h("span.note", pathText(clip.path)),
      );
    const none = empty("No mistakes", "It got every validation clip right.");
    list.replaceChildren(clips.length || all ? h("ul.clips", clips.map(item)) : none);
    const silent = report && all > 0 && !list.querySelector("button");
    swap(
      summary,
      clips.length < all
        ? `${count(clips.length)} of ${plural(all, "clip")}.`
        : `${plural(all, "clip")}.`,
      silent && [" This report holds no sound; ", h("code", "stapes report --clips"), " adds it."],
    );
  }
  function onChoice(button, said, heard) {
    pressed?.setAttribute("aria-pressed", "false");
    pressed = pressed === button ? null : button;
    pressed?.setAttribute("aria-pressed", "true");
    showClips((label, verdict) => !pressed || (label === said && verdict === heard));
    if (pressed) list.scrollIntoView({ block: "nearest" });
  }
  showClips(() => true);

  // An encoder is validated on classes of its own.
  const present = [...labels.keys()].filter(
    (label) => dataset.task !== "fewshot" || confusion.some(([said]) => said === label),
  );
  const shown = labelsToShow(present, mistaken);
  const cut =
    shown.length < present.length ? ` These are the ${shown.length} most confused labels.` : "";
  const note = `Validation clips: the true label down, the model's across. Choose a mistake to list its clips.${cut}`;
  return h(
    shown.length > 16 ? "div.stack" : "div.halves",
    card(
      "Confusion matrix",
      { note },
      scroller("Confusion matrix", matrix(labels, shown, confusion, onChoice)),
    ),
    card("Wrong clips", { note: summary }, h("div.medium", list)),
  );
}
