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

/** Replaces what is inside, unless it is the same. The focus stays with its `data-key` or link. */
export function swap(container, ...children) {
  const fresh = h("div", null, children);
  const [before, after] = [container, fresh].map((node) => [...node.childNodes]);
  if (before.length === after.length && before.every((node, i) => node.isEqualNode(after[i]))) {
    return;
  }
  const keyOf = (node) => node.dataset.key ?? node.getAttribute("href");
  const key = container.contains(document.activeElement) && keyOf(document.activeElement);
  container.replaceChildren(...after);
  if (!key) return;
  const again = [...container.querySelectorAll("[data-key], [href]")];
  again.find((node) => keyOf(node) === key)?.focus({ preventScroll: true });
}
