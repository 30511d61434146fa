// The panel beside the graph. The model's text goes into the page only through textContent.

const COLOURS = ["#9ecbff", "#ffc680", "#9be0a8", "#dcb8ff", "#ffadc6", "#efe07a", "#8fdede"];
const MOST_LISTED = 200;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const providers = Object.keys(data.providers).sort();
const { nodes } = data;

for (const node of nodes) {
  const at = providers.indexOf(node.provider);
  node.colour = at < 0 ? "#e6eaef" : COLOURS[at % COLOURS.length];
  node.place = node.provider ?? node.status;
  node.text = [node.name, node.op_type, ...Object.values(node.refusals)].join("\n").toLowerCase();
  node.sources = [];
  node.readers = [];
}
for (const [index, column, row, after] of data.spots) {
  const node = nodes[index];
  Object.assign(node, { x: column * CELL.width, y: row * CELL.height });
  node.sources = after.map((source) => nodes[source]);
  for (const source of node.sources) source.readers.push(node);
}

const view = new GraphView(byId("graph"), byId("strip"), nodes, describe);
let found = [];

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function button(text, colour, onclick) {
  const made = Object.assign(element("button", text), { onclick });
  if (colour) {
    made.prepend(element("span", "", "swatch"));
    made.firstChild.style.background = colour;
  }
  return made;
}

function list(items, toElement) {
  const box = element("div", "", "list");
  box.append(...items.slice(0, MOST_LISTED).map(toElement));
  if (items.length > MOST_LISTED) {
    box.append(element("p", `and ${items.length - MOST_LISTED} more`, "quiet"));
  }
  return box;
}

function section(heading, items, toElement) {
  return items.length ? [element("h2", heading), list(items, toElement)] : [];
}

function link(node) {
  return button(`${node.name} (${node.op_type})`, node.colour, () => select(node));
}

function select(node) {
  describe(node);
  view.show(node);
}

function describe(node) {
  const where = node.provider ? `${node.provider}, partition ${node.partition}` : node.status;
  const note = data.partitions[node.partition]?.note;
  byId("details").replaceChildren(
    element("h2", node.name),
    element("p", node.domain ? `${node.domain}.${node.op_type}` : node.op_type),
    element("p", note ? `${where} (${note})` : where),
    ...section("Refused by", Object.entries(node.refusals), (r) => element("p", r.join(": "))),
    ...section("Reads from", node.sources, link),
    ...section("Read by", node.readers, link),
  );
}

function showFound(matches) {
  const isDrawn = (node) => node.y !== undefined;
  found = matches ? [...matches.filter(isDrawn), ...matches.filter((n) => !isDrawn(n))] : [];
  view.highlight(matches);
  const count = element("p", `${found.length} found. Enter goes to the next.`, "quiet");
  byId("results").replaceChildren(...(matches ? [count, list(found, link)] : []));
  if (found.length) select(found[0]);
}

function group(text, colour, belongs) {
  return button(text, colour, () => {
    byId("search").value = "";
    showFound(nodes.filter(belongs));
    byId("search").focus();
  });
}

function legendEntry(place) {
  const members = nodes.filter((node) => node.place === place);
  if (!members.length) return "";
  const text = `${place}: ${members.length} nodes${place === "folded" ? ", not drawn" : ""}`;
  return group(text, members[0].colour, (node) => node.place === place);
}

function refusalEntry({ provider, reason, nodes: refused }) {
  const text = `${refused.length} \u00d7 ${provider}: ${reason}`;
  return group(text, "", (node) => node.refusals[provider] === reason);
}

function partitionEntry({ provider, nodes: members }, index) {
  const colour = COLOURS[providers.indexOf(provider) % COLOURS.length];
  const text = `${index}: ${provider}, ${members.length} nodes`;
  return group(text, colour, (node) => node.partition === index);
}

function estimateEntry({ provider, nodes: members, text, is_chosen: isChosen }) {
  const names = new Set(members);
  const outcome = `${members.length} nodes ${isChosen ? "on" : "kept from"} ${provider}`;
  return group(`${outcome}: ${text}`, "", (node) => names.has(node.name));
}

function copyEntry({ value, type, source, target }) {
  return element("p", `${value}, ${type}: ${source ?? "caller"} \u2192 ${target ?? "caller"}`);
}

document.title = byId("title").textContent = data.title;
byId("legend").append(...[...providers, "pending", "folded"].map(legendEntry));
byId("overview").append(
  ...section("Refusals", data.refusals, refusalEntry),
  ...section("Estimates", data.estimates, estimateEntry),
  ...section("Partitions", data.partitions, partitionEntry),
  ...section("Copies", data.crossings.filter((crossing) => crossing.is_copied), copyEntry),
);
byId("search").oninput = ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  showFound(wanted ? nodes.filter((node) => node.text.includes(wanted)) : null);
};
byId("search").onkeydown = ({ key }) => {
  if (key === "Enter" && found.length) {
    select(found[(found.indexOf(view.selected) + 1) % found.length]);
  }
};
