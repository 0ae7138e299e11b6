// The first step of a new search: upload a zip, or choose a stored set.

import { get, upload } from "stapes/api.js";
import { h, swap } from "stapes/dom.js";
import { field, showErrors } from "stapes/field.js";
import { percent, plural } from "stapes/figures.js";
import { datasetSummary } from "stapes/start/dataset.js";
import { fieldsOf, valuesOf } from "stapes/start/schema.js";
import { action, card } from "stapes/widgets.js";

export function recordingsCard(schemas, stored, signal) {
  const [summary, status] = [h("div.stack.found"), h("div.sending", { role: "status" })];
  const reading = fieldsOf(schemas, "Upload", "file");
  const file = field(
    "Upload a zip",
    h("input", { type: "file", accept: ".zip,application/zip", onchange: sendFile }),
    "A folder for each label, labels in the file names, or a CSV that lists them.",
  );
  const list = field(
    "Or choose a stored set",
    h("select", { onchange: () => choose(list.input.value) }),
  );
  let [chosen, turn] = [null, 0]; // an answer counts only if nothing was chosen after it was asked for

  function offer(id) {
    const option = (set) =>
      h(
        "option",
        { value: set.id },
        `${set.name} · ${plural(set.labels.length, "label")}${set.task === "fewshot" ? " · few-shot" : ""} · ${set.id.slice(0, 6)}`,
      );
    const none = h("option", { value: "" }, stored.length ? "Choose…" : "None is stored yet");
    swap(list.input, none, stored.toReversed().map(option));
    list.input.value = id;
  }

  function forget() {
    chosen = null;
    for (const each of [file, list]) each.complain(null);
    for (const each of [summary, status]) swap(each);
    return ++turn;
  }

  async function choose(id) {
    const mine = forget();
    if (!id) return;
    try {
      const paths = [`datasets/${id}`, `dashboard/datasets/${id}/samples`];
      const [dataset, samples] = await Promise.all(paths.map((path) => get(path, signal)));
      if (mine !== turn) return;
      chosen = { dataset: id, ...(dataset.task !== "classify" && { task: dataset.task }) };
      swap(summary, datasetSummary(dataset, samples));
    } catch (error) {
      list.complain(error.message);
    }
  }

  async function sendFile() {
    const [[zip], options] = [file.input.files, valuesOf(reading)];
    if (!zip) return file.complain("Choose a zip first.");
    if (!options) return;
    const [mine, form] = [forget(), new FormData()];
    offer("");
    for (const entry of Object.entries({ ...options, file: zip })) form.append(...entry);
    function onProgress(share) {
      const text = share < 1 ? `Uploading: ${percent(share, 0)}` : "Reading the recordings…";
      const meter = h("progress", { value: share < 1 && share, "aria-label": "Upload" });
      if (mine === turn) swap(status, meter, h("p.note", text));
    }
    try {
      const dataset = await upload("datasets", form, onProgress);
      if (!stored.some((set) => set.id === dataset.id)) stored.push(dataset);
      if (mine !== turn) return;
      offer(dataset.id);
      await choose(dataset.id);
    } catch (error) {
      if (mine !== turn) return;
      swap(status);
      showErrors(error, reading, file);
    }
  }

  offer("");
  const options = h(
    "details",
    h("summary", "How to read the zip"),
    h(
      "div.fields",
      Object.values(reading).map((each) => each.node),
    ),
    action("Read it again", sendFile),
  );
  return {
    node: card(
      "1. Recordings",
      {},
      h("div.halves.roomy", file.node, list.node),
      status,
      options,
      summary,
    ),
    /** What a search must say of the data set, or null after asking for one. */
    require() {
      if (chosen) return chosen;
      file.complain(
        status.hasChildNodes()
          ? "Wait until the recordings have been read."
          : "Upload recordings, or choose a stored set.",
      );
      file.input.focus();
      return null;
    },
  };
}
