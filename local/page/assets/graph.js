import { empty, svg } from "./dom.js";

const boxHeight = 46, rowStep = 62, columnGap = 56, padding = 14, longest = 30;

const clip = (text) => (text.length > longest ? `${text.slice(0, longest - 1)}…` : text);
const boxWidth = (node) => 2 * padding + Math.max(clip(node.name).length * 7.6, clip(node.detail).length * 6);

// layers puts each node one column after the last of its inputs. A node without inputs goes just
// before its first reader. An edge that skips a column gets a place in it, so that it crosses no box.
function layers(nodes, edges) {
  const places = nodes.map((node) => ({ node, column: 0, inputs: [], readers: [] }));
  for (const { from, to } of edges) {
    places[to].inputs.push(places[from]);
    places[from].readers.push(places[to]);
  }
  for (const _ of places) {
    for (const place of places) place.column = Math.min(places.length, Math.max(0, ...place.inputs.map((p) => p.column + 1)));
  }
  for (const place of places) {
    if (!place.inputs.length && place.readers.length) place.column = Math.min(...place.readers.map((p) => p.column)) - 1;
  }
  const routes = edges.map(({ from, to }) => {
    const route = [places[from]];
    for (let column = places[from].column + 1; column < places[to].column; column++) route.push({ column });
    return [...route, places[to]];
  });
  const columns = [];
  for (const place of new Set([...places, ...routes.flat()])) (columns[place.column] ??= []).push(place);
  return { columns: columns.filter(Boolean), routes };
}

// arrange orders each column by the mean height of its inputs, which untangles most edges.
function arrange({ columns, routes }) {
  const height = Math.max(...columns.map((column) => column.length)) * rowStep;
  let x = 1;
  for (const column of columns) {
    for (const place of column) {
      const inputs = routes.map((route) => route[route.indexOf(place) - 1]?.y).filter((y) => y !== undefined);
      place.rank = inputs.length ? inputs.reduce((sum, y) => sum + y) / inputs.length : height;
    }
    const width = Math.max(110, ...column.map(({ node }) => (node ? boxWidth(node) : 0)));
    column.sort((a, b) => a.rank - b.rank).forEach((place, row) => {
      Object.assign(place, { x, width, y: height / 2 + (row - (column.length - 1) / 2) * rowStep });
    });
    x += width + columnGap;
  }
  return { width: x - columnGap + 1, height };
}

function edge(route) {
  const path = route.slice(1).map((to, i) => {
    const from = route[i], bend = to.x - columnGap / 2;
    return `H${from.x + from.width}C${bend},${from.y} ${bend},${to.y} ${to.x - 6},${to.y}`;
  });
  const [first] = route, last = route.at(-1);
  return [
    svg("path", { class: `edge ${first.node.kind}`, d: `M${first.x + first.width},${first.y}${path.join("")}` }),
    svg("path", { class: "edge-end", d: `M${last.x},${last.y}l-7,-4v8z` }),
  ];
}

const box = ({ node, x, y, width }) =>
  svg("g", { class: `node ${node.kind}` },
    svg("title", {}, `${node.name}: ${node.detail}`),
    svg("rect", { x, y: y - boxHeight / 2, width, height: boxHeight, rx: 8 }),
    svg("text", { class: "label", x: x + padding, y: y - 2 }, clip(node.name)),
    svg("text", { class: "kind", x: x + padding, y: y + 13 }, clip(node.detail)));

// graph draws the pipeline from left to right.
export function graph({ nodes, edges }) {
  if (nodes.length === 0) return empty("There are no statements yet. Begin with CREATE STREAM.");
  const layout = layers(nodes, edges);
  const { width, height } = arrange(layout);
  const boxes = layout.columns.flat().filter(({ node }) => node).map(box);
  const picture = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The pipeline" },
    ...layout.routes.flatMap(edge), ...boxes);
  picture.style.minWidth = `${0.8 * width}px`; // any smaller could not be read, so it scrolls
  return picture;
}
