// Form fields made from the API's own schema, so that choices, defaults and limits can't drift.

import { h } from "stapes/dom.js";
import { field } from "stapes/field.js";
import { sentence } from "stapes/figures.js";
import { prose } from "stapes/widgets.js";

const UNITS = { ms: "ms", s: "s", kb: "kB", mj: "mJ", bytes: "bytes" };
const NAMES = {
  alpha: "α",
  beta: "β",
  gamma: "γ",
  r_min: "Rmin",
  e_min: "Emin",
  max_ram: "Max RAM",
};

function labelOf(name) {
  const [, stem, unit] = name.match(new RegExp(`^(.*?)(?:_(${Object.keys(UNITS).join("|")}))?$`));
  return (NAMES[stem] ?? sentence(stem)) + (unit ? ` (${UNITS[unit]})` : "");
}

/** Without its `null` alternative, and with a reference followed. */
function plain(property, schemas) {
  const inner = property.anyOf?.find((each) => each.type !== "null") ?? property;
  return { ...schemas[inner.$ref?.split("/").at(-1)], ...inner, ...property };
}

/** `[input, read]`, where `read` gives undefined for what the user left as it was. */
function control({ type, enum: choices, default: usual, examples, ...limits }) {
  if (choices || type === "boolean") {
    const values = [...new Set([usual, ...(choices ?? [false, true])])];
    const text = (value) => ({ undefined: "default", true: "yes", false: "no" })[value] ?? value;
    const select = h(
      "select",
      values.map((value) => h("option", text(value))),
    );
    return [select, () => (select.selectedIndex ? values[select.selectedIndex] : undefined)];
  }
  if (type === "string") {
    const input = h("input", {
      type: "text",
      spellcheck: "false",
      placeholder: usual ?? examples?.[0],
    });
    return [input, () => input.value.trim() || undefined];
  }
  if (!["integer", "number"].includes(type)) return [];
  const input = h("input", {
    type: "number",
    value: usual,
    placeholder: usual,
    min: limits.minimum ?? limits.exclusiveMinimum,
    max: Math.min(limits.maximum ?? Infinity, Number.MAX_SAFE_INTEGER),
    step: type === "integer" ? 1 : "any",
  });
  // What is typed counts even if it equals the default, which a preset may otherwise replace.
  let typed = false;
  input.addEventListener("input", () => (typed = true));
  return [input, () => (typed && input.value !== "" ? input.valueAsNumber : undefined)];
}

/** By name. Nested settings get no field: they belong in a config file. */
export function fieldsOf(schemas, title, ...without) {
  const fields = {};
  for (const [name, property] of Object.entries(schemas[title].properties)) {
    const schema = plain(property, schemas);
    const [input, read] = without.includes(name) ? [] : control(schema);
    if (!input) continue;
    fields[name] = { ...field(labelOf(name), input, prose(schema.description ?? "")), read };
    if (schema.examples) {
      const options = schema.examples.map((value) => h("option", { value }));
      input.after(h("datalist", { id: `${input.id}-examples` }, options));
      input.setAttribute("list", `${input.id}-examples`);
    }
  }
  return fields;
}

/** What the user changed, or null after showing what the browser itself finds wrong. */
export function valuesOf(fields) {
  const all = Object.values(fields);
  for (const each of all) each.complain(each.input.validationMessage || null);
  const wrong = all.find((each) => each.input.validationMessage);
  wrong?.input.focus();
  const given = Object.entries(fields).map(([name, each]) => [name, each.read()]);
  return wrong ? null : Object.fromEntries(given.filter(([, value]) => value !== undefined));
}
