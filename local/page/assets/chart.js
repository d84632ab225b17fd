import { brief, html, svg, whole } from "./dom.js";

const height = 104, top = 10, bottom = height - 16, left = 34;

// ceiling is the round number at the top of the axis.
function ceiling(greatest) {
  if (greatest <= 0) return 2;
  const unit = 10 ** Math.floor(Math.log10(greatest));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= greatest);
}

const figureText = (value) => (value >= 100 ? whole(Math.round(value)) : brief(value));

// chart adds a chart of one field to a card, and returns the function that draws samples in it.
// A null is a second with nothing to measure. The pointer picks the sample that the figure shows.
export function chart(card, field, unit) {
  const figure = html("p", { class: "figure" });
  const plot = svg("svg", { role: "img", "aria-label": `${field} over time` });
  card.append(figure, plot);
  let samples = [], pointer = null;

  function draw() {
    const width = plot.clientWidth;
    const now = samples.at(-1)?.time ?? 0;
    const minutes = Math.max(1, Math.ceil((now - (samples[0]?.time ?? 0)) / 60_000));
    const known = samples.filter((sample) => sample[field] !== null);
    const most = ceiling(Math.max(0, ...known.map((sample) => sample[field])));
    const points = known.map((sample) => ({
      sample,
      x: width - ((now - sample.time) / (minutes * 60_000)) * (width - left),
      y: bottom - (sample[field] / most) * (bottom - top),
    }));

    const parts = [0, 0.5, 1].flatMap((share) => {
      const y = bottom - share * (bottom - top);
      return [
        svg("line", { class: "rule", x1: left, x2: width, y1: y, y2: y }),
        svg("text", { x: left - 6, y: y + 3, "text-anchor": "end" }, brief(most * share)),
      ];
    });
    parts.push(
      svg("text", { x: left, y: height - 1 }, `${minutes} min ago`),
      svg("text", { x: width, y: height - 1, "text-anchor": "end" }, "now"),
    );
    if (points.length === 0) {
      figure.replaceChildren("–", html("small", {}, unit));
    } else {
      const line = points.map(({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L");
      const picked = points.find(({ x }) => pointer !== null && x >= pointer) ?? points.at(-1);
      parts.push(
        svg("path", { class: "area", d: `M${line}V${bottom}H${points[0].x}Z` }),
        svg("path", { class: "trace", d: `M${line}` }),
        svg("circle", { cx: picked.x, cy: picked.y, r: 4 }),
      );
      const when = picked.sample.time === now ? "" : ` at ${new Date(picked.sample.time).toLocaleTimeString("en-GB")}`;
      figure.replaceChildren(figureText(picked.sample[field]), html("small", {}, unit + when));
    }
    plot.replaceChildren(...parts);
  }

  plot.onpointermove = (event) => { pointer = event.clientX - plot.getBoundingClientRect().left; draw(); };
  plot.onpointerleave = () => { pointer = null; draw(); };
  new ResizeObserver(draw).observe(card);
  return (latest) => { samples = latest; draw(); };
}
