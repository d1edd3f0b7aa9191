// Polls /status and draws it.
import { age, bytes, count, el, number, percent } from "./format.js";
import { drawGraphs, record, recordGap } from "./graphs.js";

const pollInterval = 1000;
const answerTimeout = 5000;
const slotCount = 16384;

// No red or amber, which mean trouble.
const colours = ["#2469b8", "#0f7f7a", "#7450b8", "#4d7a22", "#a83f86", "#4c5d78", "#1a7ca3", "#7d6238"];

const byID = (id) => document.getElementById(id);

// show leaves alone what has not changed, so that a selection or a tooltip lasts.
function show(id, children) {
  const parent = byID(id);
  const shown = [...parent.children];
  children.forEach((child, i) => {
    if (!shown[i]) parent.append(child);
    else if (!shown[i].isEqualNode(child)) shown[i].replaceWith(child);
  });
  shown.slice(children.length).forEach((child) => child.remove());
}

const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? el("code", "", part) : part));

function showVerdict(health, headline, summary, problems) {
  document.title = `${headline} · Flotilla`;
  byID("verdict").className = `card ${health}`;
  const items = problems.map((problem) => el("li", problem.health, el("p", "", problem.what), el("p", "muted", ...withCode(problem.action))));
  show("verdict", [el("h2", "", headline), el("p", "muted", summary), el("ul", "", ...items)]);
}

function showCluster(cluster) {
  const up = cluster.nodes.filter((node) => node.state === "up").length;
  const summary = [`${up} of ${count(cluster.nodes.length, "node")} up`, count(cluster.shards.length, "shard"), count(cluster.keys, "key")];
  showVerdict(cluster.health, cluster.health[0].toUpperCase() + cluster.health.slice(1), summary.join(" · "), cluster.problems);
  byID("identity").textContent = `cluster ${cluster.id}`;
  byID("cluster").hidden = false;

  const colourOf = new Map(cluster.nodes.map((node, i) => [node.id, colours[i % colours.length]]));
  const zones = [...Map.groupBy(cluster.nodes, (node) => node.zone)].sort(([a], [b]) => a.localeCompare(b));
  show("zones", zones.map(([zone, nodes]) => drawZone(zone || (zones.length > 1 ? "no zone" : ""), nodes, colourOf)));
  const { moves } = cluster;
  const moving = cluster.shards.filter((shard) => moves.some((move) => move.shard === shard.id));
  show("slot-map", [...cluster.shards.flatMap((shard) => drawSlots(shard, colourOf)), ...moving.flatMap(drawMoving)]);
  show("moves", moves.map((move) => el("li", "", move.what)));
  show("shards", cluster.shards.map((shard) => drawShard(shard, colourOf)));
}

function paint(element, colour) {
  element.style.setProperty("--colour", colour);
  return element;
}

const swatch = (colour) => paint(el("span", "swatch"), colour);
const leaderID = (shard) => shard.replicas.find((replica) => replica.state === "leader")?.node_id;

function drawZone(label, nodes, colourOf) {
  const zone = el("div", "zone", el("h3", "muted", label), el("ul", "", ...nodes.map((node) => drawNode(node, colourOf.get(node.id)))));
  zone.style.setProperty("--nodes", nodes.length);
  return zone;
}

function drawNode(node, colour) {
  const details = [node.address, node.proxy && "proxy", node.former && "former self", node.leaving && "leaving", node.vitals && `up ${age(node.vitals.uptime_seconds)}`];
  const card = el("li", `card node ${node.state}`,
    el("div", "title", el("span", "name", swatch(colour), node.name), el("span", "state", node.state)),
    el("p", "muted", details.filter(Boolean).join(" · ")));
  if (node.state === "up") {
    const facts = {
      Leads: `${node.leads} of ${node.replicas}`,
      Keys: number(node.keys),
      Memory: bytes(node.used_bytes),
      Clients: number(node.vitals.clients),
    };
    card.append(el("dl", "", ...Object.entries(facts).map(([term, value]) => el("div", "", el("dt", "muted", term), el("dd", "", value)))));
    if (node.max_bytes > 0 && !node.proxy) card.append(...drawBudget(node));
  }
  return card;
}

function drawBudget(node) {
  const share = node.used_bytes / node.max_bytes;
  const caption = `${percent(Math.round(1000 * share) / 1000)} of ${bytes(node.max_bytes)}`;
  const meter = Object.assign(el("meter", ""), { value: share, ariaLabel: "Memory" });
  return [meter, el("p", "muted", caption)];
}

function drawRange(range, className, title, ...label) {
  const piece = el("div", className, ...label);
  piece.title = `Slots ${range.first} to ${range.last}: ${title}`;
  piece.style.left = `${(100 * range.first) / slotCount}%`;
  piece.style.width = `${(100 * (range.last - range.first + 1)) / slotCount}%`;
  return piece;
}

function drawSlots(shard, colourOf) {
  const leader = shard.leader || "no leader";
  return (shard.slots ?? []).map((range) => {
    const label = range.last - range.first > slotCount / 16 ? `${shard.id} · ${leader}` : "";
    const piece = drawRange(range, shard.leader ? "" : "leaderless", `shard ${shard.id}, ${leader}`, label);
    return shard.leader ? paint(piece, colourOf.get(leaderID(shard))) : piece;
  });
}

const drawMoving = (shard) => (shard.slots ?? []).map((range) => drawRange(range, "moving", `shard ${shard.id}, with a move under way`));

function drawShard(shard, colourOf) {
  const slots = (shard.slots ?? []).reduce((sum, range) => sum + range.last - range.first + 1, 0);
  return el("tr", "",
    el("td", "", shard.id),
    shard.leader ? el("td", "", swatch(colourOf.get(leaderID(shard))), shard.leader) : el("td", "state missing", "none"),
    el("td", "", ...shard.replicas.filter((replica) => replica.state !== "leader").map(drawReplica)),
    el("td", "number wide", number(slots)),
    el("td", "number", number(shard.keys)),
    el("td", "number wide", bytes(shard.used_bytes)),
    el("td", "number wide", shard.term));
}

function drawReplica(replica) {
  if (replica.state === "follower") return el("span", "replica", replica.node);
  const lag = replica.state !== "missing" && replica.lag > 0 ? `, lag ${number(replica.lag)}` : "";
  return el("span", `replica state ${replica.state}`, `${replica.node} (${replica.state}${lag})`);
}

async function fetchStatus() {
  const response = await fetch("status", { signal: AbortSignal.timeout(answerTimeout) }).catch(() => {
    throw new Error("This node does not answer. The cluster may be well: open the dashboard of another node.");
  });
  if (!response.ok) throw new Error(`This node says: ${await response.text()}`);
  return response.json();
}

let answeredAt;

async function poll() {
  try {
    const cluster = await fetchStatus();
    answeredAt = new Date();
    record(cluster);
    showCluster(cluster);
    byID("cluster").classList.remove("stale");
  } catch (error) {
    recordGap();
    showVerdict("unknown", "No status", answeredAt ? `Below is the cluster as of ${answeredAt.toLocaleTimeString()}.` : "",
      [{ health: "unknown", what: error.message, action: "This page keeps trying." }]);
    byID("cluster").classList.add("stale");
  }
  show("graphs", drawGraphs());
  setTimeout(poll, pollInterval);
}

poll();
