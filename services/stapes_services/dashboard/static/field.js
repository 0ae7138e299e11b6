// A form's control, with its label, its help and the place for its error.

import { h, swap } from "stapes/dom.js";
import { prose } from "stapes/widgets.js";

let made = 0;

export function field(label, input, help) {
  const id = (input.id = `field-${++made}`);
  const error = h("p.error", { id: `${id}-error`, role: "alert" });
  input.setAttribute("aria-describedby", `${id}-error ${id}-help`);
  function complain(message) {
    swap(error, message && prose(message));
    input.setAttribute("aria-invalid", Boolean(message));
    const folded = message && input.closest("details");
    if (folded) folded.open = true;
  }
  input.addEventListener("input", () => complain(null));
  const note = h("p.note", { id: `${id}-help` }, help);
  return {
    input,
    complain,
    node: h("div.field", h("label", { for: id }, label), input, error, note),
  };
}

/** Puts each of a `Problem`'s errors beside its field, and the rest beside `otherwise`. */
export function showErrors(problem, fields, otherwise) {
  const placed = problem.fields.filter((error) => error.field in fields);
  for (const error of placed) fields[error.field].complain(error.message);
  if (!placed.length || placed.length < problem.fields.length) {
    otherwise.complain(problem.message.replace(/^Value error, /, ""));
  }
  (fields[placed[0]?.field] ?? otherwise).input?.focus();
}
