// Elements are only ever built from text nodes, so that a record's text stays text.

export const $ = (selector) => document.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (text) => html("p", { class: "empty" }, text);

export const whole = new Intl.NumberFormat("en").format;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

const isNumber = (value) => typeof value === "number" || typeof value === "bigint";
const asText = (_, value) => (typeof value === "bigint" ? String(value) : value);

function cell(value) {
  if (value === null) return html("td", { class: "null" }, "NULL");
  const text = typeof value === "object" ? JSON.stringify(value, asText) : String(value);
  const rounded = typeof value === "number" && !Number.isInteger(value) && Math.abs(value) > 0.01;
  const shown = rounded ? String(Number(value.toFixed(6))) : text;
  return html("td", { class: isNumber(value) ? "number" : "", title: text }, shown);
}

// table returns an element, and a function that adds a row to it.
export function table(names) {
  const head = html("tr", {}, ...names.map((name) => html("th", { scope: "col" }, name)));
  const body = html("tbody");
  const add = (values) => {
    values.forEach((value, i) => isNumber(value) && head.children[i].classList.add("number"));
    body.append(html("tr", {}, ...values.map(cell)));
  };
  return { element: html("table", {}, html("thead", {}, head), body), body, add };
}

const drawn = new WeakMap();

// redraw leaves an element alone while its data is the same, so that a selection in it survives.
export function redraw(element, data, build) {
  const key = JSON.stringify(data, asText);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  element.replaceChildren(...[build(data)].flat());
}
