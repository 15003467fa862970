"use strict";
// The helpers that the scripts of both pages share. Text from records is always inserted
// as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function readData(name) {
  const block = byId(`data-${name}`);
  return block && JSON.parse(block.textContent);
}

/** Removes colour codes, and escapes characters that would hide or reorder text. */
function visible(text) {
  return text
    .replace(/\x1b\[[0-9;]*[mK]|\r(?=\n)/g, "")
    .replace(
      /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
      (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
    );
}

/** Replaces a node's children. They may be nodes, text, numbers or lists of them. `false` and `null` are left out. */
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child === false || child == null) continue;
    node.append(child instanceof Node ? child : visible(String(child)));
  }
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** `make("p.note.dim", "text")` is a paragraph of two classes. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children);
}

function button(selector, action, ...children) {
  const node = withAttributes(make(selector, children), { type: "button" });
  node.addEventListener("click", () => action(node));
  return node;
}

const GLYPHS = { pass: "✓", fail: "✕", error: "!" };
const badge = (verdict) => make(`span.badge.${verdict}`, verdict.toUpperCase());
const term = (name, ...value) => make("div", make("dt", name), make("dd", value));

const oneDecimal = (number) => String(Number(number.toFixed(1)));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function percent(rate) {
  const shown = rate > 0 && rate < 1 ? Math.min(Math.max(rate, 0.001), 0.999) : rate;
  return `${oneDecimal(shown * 100)}%`;
}

function scoreText(score) {
  const shown = score > 0 && score < 1 ? Math.min(Math.max(score, 0.01), 0.99) : score;
  return String(Number(shown.toFixed(2)));
}

function dollars(amount) {
  if (amount === null) return "unknown";
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
}

function tokens(n) {
  if (n < 1000) return String(Math.round(n));
  return n < 999950 ? `${oneDecimal(n / 1e3)}k` : `${oneDecimal(n / 1e6)}M`;
}

function duration(millis) {
  const seconds = Math.round(millis / 1000);
  const two = (n) => String(Math.floor(n) % 60).padStart(2, "0");
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (seconds < 60) return `${oneDecimal(millis / 1000)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${two(seconds)}s`;
  return `${Math.floor(seconds / 3600)}h ${two(seconds / 60)}m`;
}

/** Formats a cost without the zeros at its end, for an axis. */
const shortDollars = (amount) => dollars(amount).replace(/(\.\d\d\d*?)0+$/, "$1");

/** Draws an interval and its estimate. All three are shares of the bar's width. */
function gauge(low, estimate, high, ...more) {
  const band = make("span.band");
  band.style.left = `${low * 100}%`;
  band.style.width = `${(high - low) * 100}%`;
  const mark = make("span.mark");
  mark.style.left = `${estimate * 100}%`;
  return make("div.gauge", band, more, mark);
}

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(withAttributes(node, attributes), children);
}

/** Returns round axis values from 0 to at least `max`, in at most five steps. */
function ticks(max) {
  const power = 10 ** Math.floor(Math.log10(max / 5));
  const step = [1, 2, 5, 10].map((n) => n * power).find((size) => size * 5 >= max);
  return Array.from({ length: Math.ceil(max / step) + 1 }, (_, index) => index * step);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

