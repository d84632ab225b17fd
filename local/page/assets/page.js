import { get, Refused, setToken, takeToken } from "./api.js";
import { chart } from "./chart.js";
import { $, brief, empty, html, redraw, table, whole } from "./dom.js";
import { graph } from "./graph.js";
import { queryBox } from "./query.js";

const charts = [
  chart($("#rate"), "rate", "records a second"),
  chart($("#lag"), "lag", "records behind"),
  chart($("#latency"), "latency", "ms"),
];
let tables = [], chosen;

function showState(tone, text, problem = "") {
  $("#state").className = tone;
  if ($("#state").textContent !== text) $("#state").textContent = text;
  $("#problem").hidden = !problem;
  redraw($("#problem"), problem, String);
}

const totals = (counts) =>
  [["Stored", counts.stored], ["Dead letters", counts.deadLetters], ["Duplicates", counts.duplicates], ["Skipped", counts.skipped]]
    .map(([label, count]) => html("div", {}, html("dt", {}, label), html("dd", {}, whole(count))));

function share({ label, count }, total) {
  const percent = `${((100 * count) / total).toFixed(1)}%`;
  const bar = html("div");
  bar.style.width = percent;
  return html("div", { class: "share" },
    html("span", { title: label }, label), html("span", { class: "note" }, whole(count)), html("b", {}, percent),
    html("div", { class: "track" }, bar));
}

function mix(models) {
  if (models.length === 0) return empty("No class has been predicted yet.");
  return models.map(({ model, classes }) => {
    const total = classes.reduce((sum, { count }) => sum + count, 0);
    return html("div", { class: "mix" }, html("h3", {}, model), ...classes.map((entry) => share(entry, total)));
  });
}

function grid(names, rows, otherwise) {
  if (rows.length === 0) return empty(otherwise);
  const { element, add } = table(names);
  rows.forEach(add);
  return element;
}

const tabs = ({ tables, chosen: pressed }) =>
  tables.map((name) => {
    const button = html("button", { "aria-pressed": name === pressed }, name);
    button.onclick = () => { chosen = name; showResults(); };
    return button;
  });

// panel draws what a path answers, or why it does not.
async function panel(element, path, build, wanted = () => true) {
  const data = await get(path).catch((error) => ({ error: error.message }));
  if (wanted()) redraw(element, data, () => (data.error ? html("p", { class: "failure" }, data.error) : build(data)));
  return data;
}

async function showResults() {
  if (!tables.includes(chosen)) chosen = tables[0];
  const name = chosen;
  redraw($("#tabs"), { tables, chosen }, tabs);
  if (name === undefined) {
    $("#results-note").textContent = "";
    return redraw($("#results"), null, () => empty("No query writes a table yet."));
  }
  const { rows, order, estimate } = await panel($("#results"), `rows?table=${encodeURIComponent(name)}`,
    (data) => grid(data.columns, data.rows, "No rows yet."), () => name === chosen);
  if (name !== chosen) return;
  const size = estimate > 2 * rows?.length ? ` of about ${brief(estimate)}` : "";
  $("#results-note").textContent = rows?.length ? `The last ${rows.length}${size} ${order ? `by ${order}` : "in storage"}` : "";
}

const showDeadLetters = () =>
  panel($("#dead-letters"), "dead-letters", (letters) =>
    grid(["time (UTC)", "record", "stage", "reason", "value"],
      letters.map((letter) => [letter.time, letter.record, letter.stage, letter.reason, letter.value]),
      "No record has been refused."));

async function showStatus() {
  let status;
  try {
    status = await get("status");
  } catch (error) {
    const refused = error instanceof Refused;
    showState("bad", refused ? "Locked" : "Unreachable", "The server does not answer. This is what it said last.");
    if (refused) {
      $("#sign-in-reason").textContent = error.message;
      $("#sign-in").hidden = false;
      $("main").hidden = true;
    }
    return;
  }
  $("#sign-in").hidden = true;
  $("main").hidden = false;
  $("#query").hidden = !status.interactive;
  $("#name").textContent = status.name;
  document.title = status.name ? `${status.name} · sluice` : "sluice";
  if (status.problem) showState("bad", "Failing", status.problem);
  else if (status.tables.length === 0) showState("", "No queries");
  else showState(status.ready ? "good" : "", status.ready ? "Running" : "Waiting");
  tables = status.tables;
  redraw($("#totals"), status.totals, totals);
  redraw($("#graph"), status.graph, graph);
  redraw($("#mix"), status.predictions, mix);
  for (const draw of charts) draw(status.samples);
}

const showTables = () => $("main").hidden || Promise.all([showResults(), showDeadLetters()]);
const showAll = () => showStatus().then(showTables);

// poll waits for one round to end before it times the next, and rests while the tab is hidden.
async function poll(show, milliseconds) {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, milliseconds));
    if (!document.hidden && $("#sign-in").hidden) await show();
  }
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("#token").value);
  showAll();
};
onhashchange = () => { takeToken(); showAll(); };
takeToken();
queryBox(showAll);
showAll();
poll(showStatus, 1000);
poll(showTables, 2000);
