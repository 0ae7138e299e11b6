// Builds elements. Strings only ever become text nodes, so no label can turn into markup.

const SVG = "http://www.w3.org/2000/svg";

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

/** `h("a.button", {href}, "Text")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : null;
  const node = fill(document.createElement(tag), attributes, rest);
  if (classes.length) node.classList.add(...classes);
  return node;
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

/** A user's text, whose direction must not spill into what is around it. */
export const userText = (text) => h("bdi", text);

/** Folders read from left to right, whatever script their names are in. */
export const pathText = (path) =>
  path.split("/").map((name, i) => [i > 0 && "/", h("bdi", { dir: "ltr" }, name)]);

function patch(old, fresh) {
  const [before, after] = [old, fresh].map((node) => [...node.childNodes]);
  for (const node of before.slice(after.length)) node.remove();
  after.forEach((node, i) => {
    const was = before[i];
    if (!was) old.append(node);
    else if (was.isEqualNode(node)) return;
    // A button's handler goes with its words, so one that changes is replaced whole.
    else if (node.localName !== "button" && was.cloneNode().isEqualNode(node.cloneNode()))
      patch(was, node);
    else was.replaceWith(node);
  });
}

/**
 * Sets what is inside, and leaves alone all that stays the same, so that an update can't swallow
 * a click or a selection. A replaced element hands the focus on by its `data-key` or its link.
 */
export function swap(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  patch(container, h("div", null, children));
  const keyOf = (node) => node.dataset.key ?? node.getAttribute("href");
  if (!focused || focused.isConnected || !keyOf(focused)) return;
  const again = [...container.querySelectorAll("[data-key], [href]")];
  again.find((node) => keyOf(node) === keyOf(focused))?.focus({ preventScroll: true });
}
