// The form that starts a search.

import { get, send } from "stapes/api.js";
import { h, swap } from "stapes/dom.js";
import { showErrors } from "stapes/field.js";
import { recordingsCard } from "stapes/start/recordings.js";
import { fieldsOf, valuesOf } from "stapes/start/schema.js";
import { card, prose, searchAddress } from "stapes/widgets.js";

// A field that no group takes goes under "More settings". `blamed` finds errors that name no field.
const GROUPS = [
  {
    title: "Limits",
    takes: /^max_/,
    blamed: /fits|over the limit/,
    note: "For the whole image, from PCM to logits. Empty means the chip's own.",
  },
  {
    title: "Weights",
    takes: /^(alpha|beta|gamma)$/,
    blamed: /alpha/,
    note: "Fitness = α·accuracy + β·Rmin/flash + γ·Emin/energy.",
  },
  {
    title: "Effort",
    takes: /^(population|generations|time_budget.*)$/,
    note: "More of each finds better models, and takes longer.",
  },
];

function errorPlace(input) {
  const node = h("p.error", { role: "alert" });
  return { node, input, complain: (message) => swap(node, message && prose(message)) };
}

const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function showStart(page) {
  const [api, stored] = await Promise.all(
    ["openapi.json", "datasets"].map((path) => get(path, page.signal)),
  );
  const { schemas } = api.components;
  const recordings = recordingsCard(schemas, stored, page.signal);
  const fields = fieldsOf(schemas, "NewSearch", "dataset", "task");
  const nodes = (names) =>
    h(
      "div.fields",
      names.map((name) => fields[name].node),
    );
  const groups = GROUPS.map((group) => {
    const names = Object.keys(fields).filter((name) => group.takes.test(name));
    return { ...group, names, error: errorPlace(fields[names[0]].input) };
  });
  const rest = Object.keys(fields).filter((name) => !GROUPS.some(({ takes }) => takes.test(name)));
  const general = errorPlace();
  const button = h("button.primary", "Start the search");
  let key = randomKey(); // so that a second press starts no second search

  async function onsubmit(event) {
    event.preventDefault();
    for (const place of [general, ...groups.map((group) => group.error)]) place.complain(null);
    const [values, dataset] = [valuesOf(fields), recordings.require()];
    if (!values || !dataset) return;
    button.setAttribute("aria-busy", "true");
    try {
      const search = await send(
        "POST",
        "searches",
        { ...values, ...dataset },
        { "Idempotency-Key": key },
      );
      location.hash = searchAddress(search.id);
    } catch (error) {
      if (error.status) key = randomKey();
      showErrors(
        error,
        fields,
        groups.find(({ blamed }) => blamed?.test(error.message))?.error ?? general,
      );
    }
    button.removeAttribute("aria-busy");
  }

  const form = h(
    "form.stack",
    { onsubmit, novalidate: true },
    groups.map(({ title, note, names, error }) =>
      h("fieldset", h("legend", title), h("p.note", note), h("div", nodes(names), error.node)),
    ),
    h("details", h("summary", "More settings"), nodes(rest)),
    h("div.tools", button, general.node),
  );
  page.show(
    "New search",
    h("header.title", h("h1", "New search")),
    recordings.node,
    card("2. Settings", {}, form),
  );
}
