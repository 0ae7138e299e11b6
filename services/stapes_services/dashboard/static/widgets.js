// The parts that several pages are made of.

import { download, report } from "stapes/api.js";
import { h, swap, userText } from "stapes/dom.js";
import { percent, sentence } from "stapes/figures.js";

export const searchAddress = (id) => `#/searches/${id}`;
export const candidateAddress = (searchId, id) => `${searchAddress(searchId)}/candidates/${id}`;

export const candidateLink = (searchId, id, key) =>
  h("a.id", { href: candidateAddress(searchId, id), "data-key": key }, `#${id}`);

export function card(title, { note, tools } = {}, ...body) {
  const heading = h("div", h("h2", title), note && h("p.note", note));
  const head = h("header", heading, tools && h("div.tools", tools));
  return h("section.card", { "aria-label": title }, head, body);
}

export const badge = (state) => h("span.badge", { "data-state": state }, sentence(state));

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

/** The controller's sentences put commands in backticks. */
export const prose = (text) =>
  text.split("`").map((piece, i) => (i % 2 ? h("code", piece) : piece));

export const warning = (...text) => h("p.callout", text);
export const caveats = (texts) =>
  texts.length > 0 &&
  h(
    "ul.callout",
    texts.map((text) => h("li", prose(text))),
  );
export const failure = (text) => h("p.callout.bad", { role: "alert" }, prose(text));

/** What is wider than a phone scrolls inside this, by keyboard too. */
export const scroller = (label, ...content) =>
  h("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);

/** A heading that starts with `>` is over numbers. */
export function table(headings, rows) {
  const heading = (text) =>
    h(text.startsWith(">") ? "th.number" : "th", { scope: "col" }, text.replace(/^>/, ""));
  return h("table", h("thead", h("tr", headings.map(heading))), h("tbody", rows));
}

/** On a phone each row becomes a block, whose cells carry their headings. */
export function stackedTable(headings, rows) {
  const node = table(headings, rows);
  const names = [...node.rows[0].cells].map((cell) => cell.textContent);
  for (const row of rows) [...row.cells].forEach((cell, i) => (cell.dataset.heading = names[i]));
  node.classList.add("stacked");
  return node;
}

export const bar = (share) => h("span.bar", { "--share": share, "aria-hidden": "true" });

/** Rows of `[name, share, text]`. */
export const bars = (rows) =>
  h(
    "ul.bars",
    rows.map(([name, share, text]) =>
      h("li", userText(name), bar(share), h("span.number", text ?? percent(share))),
    ),
  );

/** A long list of `bars` scrolls. */
export const barList = (label, rows) =>
  rows.length > 12 ? h("div.short", scroller(label, bars(rows))) : bars(rows);

/** A labelled list to choose from, whose `offer` takes `[value, text]` pairs. */
export function chooser(label, onChoice) {
  const select = h("select", { "aria-label": label, onchange: () => onChoice(select.value) });
  return {
    node: h("label.inline", h("span", label), select),
    offer(options, chosen) {
      swap(
        select,
        options.map(([value, text]) => h("option", { value }, text)),
      );
      if (select.value !== String(chosen)) select.value = chosen;
    },
  };
}

const alerts = h("div.alerts");
document.body.append(alerts);

export function announce(error) {
  if (error?.name === "AbortError") return; // the user has left the page that asked
  const close = h("button.quiet", { onclick: () => swap(alerts) }, "Dismiss");
  swap(alerts, error && h("div", failure(error.message), close));
}

/** A button for slow work that may fail. It stays focusable, but takes no second press. */
export function action(label, work, { kind = "", key = label, name } = {}) {
  async function onclick() {
    if (button.hasAttribute("aria-busy")) return;
    button.setAttribute("aria-busy", "true");
    announce(null);
    await work().catch(announce);
    button.removeAttribute("aria-busy");
  }
  const attributes = { type: "button", "data-key": key, "aria-label": name, onclick };
  const button = h(`button${kind}`, attributes, label);
  return button;
}

export function bundleButton(searchId, pick, label, kind) {
  const path = `searches/${searchId}/export?pick=${pick}`;
  const work = () => download(path, `stapes-${searchId}-${pick}.zip`);
  const name = `${label}: ${pick}`;
  return !report && action(label, work, { kind, key: name, name });
}

/** In a tab of its own, so that the microphone's page stays open beside the search. */
export function tryLink(searchId, pick) {
  const name = `Try it: ${pick}`;
  const href = `searches/${searchId}/web?pick=${pick}`;
  const attributes = { href, target: "_blank", rel: "noopener", "data-key": name, "aria-label": name };
  return !report && h("a.button", attributes, "Try it");
}
