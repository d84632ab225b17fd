import { parse, request } from "./api.js";
import { $, html, table } from "./dom.js";

const keptRows = 500, keptNotes = 100;

// lines yields the objects of a JSON Lines body, as many at a time as have arrived.
async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const complete = (rest + chunk.value).split("\n");
    rest = complete.pop();
    yield complete.map(parse);
  }
}

// printer returns the function that adds lines of an answer to the page.
function printer(answer) {
  let rows, frame, live, cut;
  const say = (kind, text) => {
    answer.append(html("p", { class: kind }, text));
    if (answer.querySelectorAll("p").length > keptNotes) answer.querySelector("p").remove();
  };
  function print(line) {
    if (line.columns) {
      rows = table(line.columns.map((column) => column.name));
      frame = answer.appendChild(html("div", { class: "scroll" }, rows.element));
      live = line.live;
    }
    if (line.row) {
      const full = rows.body.childElementCount >= keptRows;
      cut ||= full;
      if (full && live) rows.body.firstChild.remove();
      if (!full || live) rows.add(line.row);
    }
    if (line.text) answer.append(html("pre", {}, line.text));
    if (line.from) $("#from").value = line.from;
    if (line.warning) say("warning", line.warning);
    if (line.error) say("failure", line.error);
    if (line.done) {
      say("note", cut ? `${line.done}; ${keptRows} are shown` : line.done);
      cut = false;
    }
  }
  return (batch) => {
    const following = !frame || frame.scrollHeight - frame.scrollTop - frame.clientHeight < 30;
    batch.forEach(print);
    if (live && following) frame.scrollTop = frame.scrollHeight;
  };
}

// queryBox makes the box run statements, and calls changed after each run.
export function queryBox(changed) {
  const form = $("#query form"), text = $("#query textarea"), stop = $("#stop");
  let running;

  form.onsubmit = async (event) => {
    event.preventDefault();
    running?.abort();
    const run = (running = new AbortController());
    $("#answer").replaceChildren();
    const print = printer($("#answer"));
    stop.disabled = false;
    try {
      const response = await request("sql", {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ sql: text.value || text.placeholder, from: $("#from").value }),
        signal: run.signal,
      });
      for await (const batch of lines(response)) print(batch);
    } catch (error) {
      if (running === run) print([run.signal.aborted ? { done: "Stopped" } : { error: error.message }]);
    }
    if (running === run) stop.disabled = true;
    changed();
  };
  stop.onclick = () => running.abort();
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
}
