// The live graphs. Nodes report counters, and the page keeps the history.
import { age, bytes, el, micros, percent, short } from "./format.js";

const shortestSpan = 30e3;
const longestSpan = 300e3;

// Each graph draws its series from zero to a ceiling. The first is the headline.
const graphs = [
  { id: "throughput", title: "Throughput", format: short, series: ["commands"], note: () => "commands/s" },
  { id: "latency", title: "Latency", format: micros, series: ["p99", "p50"], note: (p) => `p99 · median ${micros(p.p50)}`, idle: "no commands" },
  { id: "hit-rate", title: "Hit rate", format: percent, series: ["hitRate"], note: (p) => `of ${short(p.reads)} reads/s`, idle: "no reads", ceiling: 1 },
  { id: "memory", title: "Memory", format: bytes, series: ["memory"], note: () => "on the fullest node", step: 1024 },
];

const points = [];
let earlier = new Map();

// record adds a point. A node counts from its second answer in a row, and a
// restart, which zeroes its counters, begins that anew.
export function record(cluster) {
  const latest = new Map(cluster.nodes.filter((node) => node.vitals).map((node) => [node.id, node.vitals]));
  const point = { time: Date.now(), memory: Math.max(...cluster.nodes.map((node) => node.used_bytes)) };
  const buckets = [];
  let hits = 0;
  for (const [id, now] of latest) {
    const then = earlier.get(id);
    if (then?.run_id !== now.run_id || now.uptime_seconds <= then.uptime_seconds) continue;
    const rate = (before, after) => Math.max(after - before, 0) / (now.uptime_seconds - then.uptime_seconds);
    point.commands = (point.commands ?? 0) + rate(then.commands, now.commands);
    point.reads = (point.reads ?? 0) + rate(then.hits + then.misses, now.hits + now.misses);
    hits += rate(then.hits, now.hits);
    now.latency.buckets.forEach((n, i) => (buckets[i] = (buckets[i] ?? 0) + rate(then.latency.buckets[i], n)));
  }
  if (point.reads > 0) point.hitRate = Math.min(hits / point.reads, 1);
  point.p50 = quantile(buckets, 0.5);
  point.p99 = quantile(buckets, 0.99);
  earlier = latest;
  keep(point);
}

// recordGap breaks the lines where there was no answer.
export function recordGap() {
  earlier = new Map();
  keep({ time: Date.now() });
}

function keep(point) {
  points.push(point);
  while (points[0].time < point.time - longestSpan) points.shift();
}

// quantile reads buckets that end at 1, 2, 4… microseconds.
function quantile(buckets, share) {
  let rank = share * buckets.reduce((sum, n) => sum + n, 0);
  for (const [i, n] of buckets.entries()) {
    if (n > 0 && rank <= n) return 2 ** (i - 1) * (1 + rank / n);
    rank -= n;
  }
}

export const drawGraphs = () => graphs.map(drawGraph);

function drawGraph(graph) {
  const last = points.at(-1);
  const span = Math.max(shortestSpan, last.time - points[0].time);
  const ceiling = graph.ceiling ?? roundUp(Math.max(1, ...points.map((point) => point[graph.series[0]] ?? 0)), graph.step ?? 1000);
  const plot = svg("svg", { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  for (const series of graph.series) {
    const steps = points.map((point, i) => {
      if (point[series] === undefined) return "";
      const place = `${100 - (100 * (last.time - point.time)) / span} ${100 - (100 * point[series]) / ceiling}`;
      return points[i - 1]?.[series] === undefined ? `M${place}h0` : `L${place}`;
    });
    plot.append(svg("path", { d: steps.join("") }));
  }
  const value = last[graph.series[0]];
  const [reading, note] = value === undefined ? ["–", graph.idle ?? ""] : [graph.format(value), graph.note(last)];
  const figure = el("figure", "card",
    el("h3", "", graph.title),
    el("p", "reading", el("span", "", reading), el("small", "", note)),
    el("div", "axis", graph.format(ceiling)),
    plot,
    el("div", "axis", el("span", "", `${age(span / 1e3)} ago`), el("span", "", "now")));
  figure.id = graph.id;
  return figure;
}

// roundUp returns the next of 1, 2, 5, 10… in units that are powers of step.
function roundUp(value, step) {
  const unit = step ** Math.floor(Math.log(value) / Math.log(step));
  return unit * [1, 2, 5, 10, 20, 50, 100, 200, 500, step].find((n) => n * unit >= value);
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
