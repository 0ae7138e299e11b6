// What is in a data set: its labels, speakers and split, and the files that were left out.

import { h, pathText, userText } from "stapes/dom.js";
import { count, duration, plural, sentence } from "stapes/figures.js";
import { playButton } from "stapes/player.js";
import { bar, barList, caveats, scroller, table } from "stapes/widgets.js";

const MOST_FILES = 500;
const MOST_NAMES = 12;

const fact = (name, value, note) =>
  h("div", h("dt", name), h("dd", value), note && h("dd.note", note));

function labels(dataset, samples) {
  const clips = new Map(Object.entries(dataset.inspection?.labels ?? {}));
  const most = Math.max(1, ...clips.values());
  const heard = Map.groupBy(samples, (clip) => clip.label);
  const item = (name, label) =>
    h(
      "li",
      userText(name),
      clips.has(name) ? bar(clips.get(name) / most) : h("span"),
      h("span.number", clips.has(name) && count(clips.get(name))),
      h(
        "span.players",
        heard.get(label)?.map((clip) => playButton(dataset.id, "train", clip)),
      ),
    );
  const list = h("ul.bars.heard", dataset.labels.map(item));
  return h("div.medium", h("h3", "Labels, with training clips to hear"), scroller("Labels", list));
}

function speakers({ speakers: clips, speakers_are: kind, speakers_reason: reason }) {
  const title = kind === "recordings" ? "Source recordings" : "Speakers";
  const entries = Object.entries(clips);
  const most = entries.reduce((best, [, each]) => Math.max(best, each), 1);
  const rows = entries.slice(0, MOST_FILES).map(([name, each]) => [name, each / most, count(each)]);
  return h(
    "div",
    h("h3", title),
    h("p.note", reason),
    barList(title, rows),
    more(entries, MOST_FILES),
  );
}

const more = (all, shown) =>
  all.length > shown && h("span.note", ` and ${count(all.length - shown)} more`);

function split({ clips, inspection }) {
  const row = ([part, size]) => {
    const names = inspection?.split?.[part].speakers ?? [];
    const listed = names.slice(0, MOST_NAMES).map((name, i) => [i > 0 && ", ", userText(name)]);
    return h(
      "tr",
      h("td", sentence(part)),
      h("td.number", count(size)),
      h("td.wraps", listed, more(names, MOST_NAMES)),
    );
  };
  const parts = table(["Part", ">Clips", inspection ? "Who" : ""], Object.entries(clips).map(row));
  return h(
    "div",
    h("h3", "Split"),
    h("p.note", inspection?.split?.reason),
    scroller("Split", parts),
  );
}

function files(title, list) {
  if (!list.length) return null;
  const row = ({ path, reason }) => h("tr", h("td.wraps", pathText(path)), h("td.wraps", reason));
  return h(
    "details",
    { open: list.length <= 5 },
    h("summary", `${title} (${count(list.length)})`),
    h("div.short", scroller(title, table(["File", "Why"], list.slice(0, MOST_FILES).map(row)))),
    more(list, MOST_FILES),
  );
}

export function datasetSummary(dataset, samples) {
  const found = dataset.inspection;
  const copies = found?.duplicates.map(({ paths, kept }) => ({
    path: paths.join(", "),
    reason: kept
      ? "The same sound; one copy is kept"
      : "The same sound, named two ways; none is kept",
  }));
  const clips = Object.values(dataset.clips).reduce((sum, each) => sum + each);
  return [
    h(
      "dl.figures.facts",
      fact("Clips", count(clips), found && duration(found.duration_s)),
      fact("Labels", count(dataset.labels.length), found?.layout),
      fact("Window", `${count(dataset.window_ms)} ms`, found?.window_reason),
      found && fact("Skipped", plural(found.skipped.length, "file")),
    ),
    caveats(dataset.caveats),
    h(
      "div.halves.roomy",
      labels(dataset, samples),
      h("div.stack", found && speakers(found), split(dataset)),
    ),
    found && [
      files("Skipped files", found.skipped),
      files("Left out, to keep the parts apart", found.left_out),
      files("Duplicates", copies),
    ],
  ];
}
