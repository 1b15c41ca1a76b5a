// Elements, and numbers as words. incident_page.py joins the scripts of this folder into one module.

const byId = (id) => document.getElementById(id);

// Control characters are shown as escapes, so that a name can't hide or reverse the text around it.
const printable = (text) =>
  text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

// All text reaches the page through here, as text nodes. Children that are null or false are left out.
function fill(parent, ...children) {
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false);
  parent.replaceChildren(...kept.map((child) => (child instanceof Node ? child : printable(String(child)))));
  return parent;
}

// The tag may have classes after it, as in "span.muted".
function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  return fill(made, children);
}

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return fill(made, children);
}

const button = (text, onclick) => Object.assign(element("button", text), { type: "button", onclick });

const NUMBERS = new Intl.NumberFormat("en-US");
const number = (value) => NUMBERS.format(value);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
const utc = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");

// In the largest unit of which there are at least `least`.
function scaled(value, least, units) {
  const [size, unit] = units.find(([size]) => value >= size * least) ?? units.at(-1);
  return `${number(Number((value / size).toFixed(value < 10 * size ? 1 : 0)))}${unit}`;
}

const TIME_UNITS = [
  [86400, " d"],
  [3600, " h"],
  [60, " min"],
  [1, " s"],
  [0.001, " ms"],
];
const duration = (seconds) => (seconds ? scaled(seconds, seconds < 2 ? 1 : 2, TIME_UNITS) : "0");
const volume = (bytes) =>
  scaled(bytes, 1, [
    [1e12, " TB"],
    [1e9, " GB"],
    [1e6, " MB"],
    [1e3, " kB"],
    [1, " B"],
  ]);
const brief = (count) =>
  scaled(count, 10, [
    [1e6, "M"],
    [1e3, "k"],
    [1, ""],
  ]);

function endpoint(address, port) {
  if (port == null) return address;
  return address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;
}
