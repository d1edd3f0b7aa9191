// Elements and numbers. Every text reaches the page as a text node.

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rounded = (value) => String(Number(value.toPrecision(3)));

export const number = (value) => whole.format(value);
export const short = (value) => compact.format(value);
export const percent = (share) => `${rounded(100 * share)}%`;
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; value >= 1000 && unit < units.length - 1; unit++) value /= 1024;
  return `${rounded(value)} ${units[unit]}`;
}

export function micros(value) {
  if (value < 1e3) return `${rounded(value)} µs`;
  return value < 1e6 ? `${rounded(value / 1e3)} ms` : `${rounded(value / 1e6)} s`;
}

export function age(seconds) {
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([length]) => seconds >= length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}
