"use strict";

const { report, target, pipes, stalls, communication, details } = JSON.parse(document.getElementById("data").textContent);
const tasks = report.tasks.map((task, index) => ({
  ...task,
  ...details[index],
  index,
  kind: task.schedule ?? task.engine,
  duration: task.end_us - task.start_us,
}));
const byDuration = tasks.toSorted((a, b) => b.duration - a.duration);

const COLOURS = {
  cube: "#3274d9", vector: "#2fa37a", attention: "#8a5cd6", custom: "#1ba5bf",
  scalar: "#e0852b", host: "#d64550", copy: "#8793a3", collective: "#c2a318", prefetch: "#c9799f",
};
const STALL_COLOURS = ["#d64550", "#c2a318", "#8a5cd6", "#e0852b", "#8793a3", "#1ba5bf"];
const ROWS_AT_FIRST = 15;
const WORST_KERNELS = 5;
const MARGIN = target.split ? 100 : 70;

// Elements. Strings become text nodes, so a name is never read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const content = (section) => document.querySelector(`#${section} .content`);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const microseconds = (time) => `${NUMBERS.format(time < 100 ? time : Math.round(time))} µs`;
const percent = (share) => `${Math.round(100 * (share || 0))}%`;

function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${Number((count / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** A horizontal axis from 0 to `end`, with grid lines. Returns its elements and its scale. */
function axis(end, width, height, label) {
  const scale = (value) => MARGIN + (value / (end || 1)) * (width - MARGIN - 10);
  const rough = ((end || 1) * 110) / width;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((candidate) => candidate >= rough);
  const marks = [];
  for (let value = 0; value <= end; value += step) {
    const x = scale(value);
    marks.push(svg("line", { class: "grid", x1: x, x2: x, y1: 0, y2: height }));
    if (x < width - 60) marks.push(svg("text", { x, y: height + 13 }, label(value)));
  }
  return [marks, scale];
}

/** A table that sorts by a clicked column, and shows its first rows until asked for all. */
function table(section, rows, columns, whenEmpty, limit = ROWS_AT_FIRST) {
  let sortedBy = null;
  const sort = (column) => {
    const order = (a, b) => (column.number ? b - a : String(a).localeCompare(String(b)));
    rows = sortedBy === column ? rows.toReversed() : rows.toSorted((a, b) => order(column.value(a), column.value(b)));
    sortedBy = column;
    draw();
  };
  const style = (column) => (column.number ? { class: "number" } : {});
  const heading = (column) => Object.assign(html("th", style(column), column.title), { onclick: () => sort(column) });
  const cell = (row, column) => html("td", style(column), (column.show ?? String)(column.value(row), row));
  const line = (row) =>
    html("tr", "index" in row ? { "data-task": row.index } : {}, columns.map((column) => cell(row, column)));
  const showAll = html("button", {}, `Show all ${rows.length}`);
  showAll.onclick = () => {
    limit = rows.length;
    draw();
  };
  function draw() {
    const grid = html("table", {}, html("tr", {}, columns.map(heading)), rows.slice(0, limit).map(line));
    content(section).replaceChildren(rows.length ? grid : html("p", {}, whenEmpty), limit < rows.length ? showAll : "");
  }
  draw();
}

// Sections.

function drawSummary() {
  const { run, memory } = report;
  const cubeTime = tasks.reduce((sum, task) => {
    const coreTime = ((task.cube_cores ?? task.cores ?? 0) * task.cycles) / target.clock_mhz;
    return sum + task.busy_shares[pipes.indexOf("M")] * coreTime;
  }, 0);
  const cards = [
    [microseconds(run.time_us), "modelled time"],
    [`${report.source_nodes} → ${tasks.length}`, "source nodes → tasks"],
    [percent(cubeTime / target.cores / run.time_us), `Cube busy, ${(run.cube_macs / 1e9).toPrecision(3)} GMAC`],
    [percent(run.dram_bytes / target.dram_rate / run.cycles), `DRAM busy, ${bytes(run.dram_bytes)}`],
    [bytes(memory.arena_bytes), `arena; ${bytes(memory.bytes_without_reuse)} without reuse`],
    [bytes(memory.weights_bytes), "weights"],
  ];
  if (communication) {
    const { ranks, hidden_us: hidden, total_us: total } = communication;
    cards.push([percent(hidden / total), `of ${microseconds(total)} of communication is hidden; rank 0 of ${ranks} is shown`]);
  }
  const card = ([figure, meaning]) => html("div", { class: "card" }, html("strong", {}, figure), html("span", {}, meaning));
  document.getElementById("summary").append(...cards.map(card));
  const cores = target.split ? `${target.cores} Cube and ${2 * target.cores} Vector cores` : `${target.cores} cores`;
  document.getElementById("subtitle").append(`${target.name}: ${cores} at ${target.clock_mhz} MHz, emulated`);
  for (const kind of new Set(tasks.map((task) => task.kind))) {
    document.getElementById("legend").append(html("i", { style: `background: ${COLOURS[kind]}` }), kind);
  }
}

function drawTimeline() {
  const view = content("timeline");
  const centre = (view.scrollLeft + view.clientWidth / 2) / view.scrollWidth;
  const width = view.clientWidth * 2 ** document.getElementById("zoom").value;
  const streams = [...new Set(tasks.map((task) => task.stream))].sort((a, b) => a - b);
  const height = 28 * streams.length;
  const [marks, x] = axis(report.run.time_us, width, height, microseconds);
  const labels = streams.map((stream, row) => svg("text", { x: 0, y: 28 * row + 18 }, `stream ${stream}`));
  const boxes = tasks.map((task) => {
    const place = { x: x(task.start_us), y: 28 * streams.indexOf(task.stream) + 3 };
    const size = { width: Math.max(x(task.end_us) - place.x, 0.5), height: 22 };
    const tip = svg("title", {}, `${task.name}: ${microseconds(task.duration)}`);
    return svg("rect", { ...place, ...size, fill: COLOURS[task.kind], "data-task": task.index }, tip);
  });
  view.replaceChildren(svg("svg", { width, height: height + 18 }, marks, labels, boxes));
  view.scrollLeft = centre * width - view.clientWidth / 2;
}

function drawPipes(task, width) {
  if (!task.bound) return "";
  if (!task.spans) return html("p", {}, "The pipes of this short task were left out, to keep the page small.");
  const shown = pipes.map((name, pipe) => ({ name, pipe })).filter(({ name, pipe }) => task.spans[pipe] && !name.endsWith("S"));
  const height = 20 * shown.length;
  const [marks, x] = axis(task.cycles, width, height, NUMBERS.format);
  const rows = shown.flatMap(({ name, pipe }, row) => [
    svg("text", { x: 0, y: 20 * row + 14 }, `${name} ${percent(task.busy_shares[pipe])}`),
    ...task.spans[pipe].flatMap(([start, end, stall], index, spans) => {
      const idle = spans[index - 1]?.[1] ?? 0;
      const gap = { x: x(idle), y: 20 * row + 8, width: x(start) - x(idle), height: 4, fill: STALL_COLOURS[stall] };
      const work = { x: x(start), y: 20 * row + 3, width: Math.max(x(end) - x(start), 0.5), height: 14, fill: COLOURS[task.kind] };
      return [svg("rect", gap, svg("title", {}, `waits for ${stalls[stall]}`)), svg("rect", work)];
    }),
  ]);
  const caption = svg("text", { x: MARGIN, y: height + 30 }, `cycles of the slowest core${target.split ? " of each kind" : ""}, with stalls as thin bars; shares are averaged over the cores`);
  return svg("svg", { width, height: height + 36 }, marks, rows, caption);
}

function describeStalls({ pipe, shares }) {
  const parts = stalls.map((reason, index) => [shares[index], reason]).filter(([share]) => share >= 0.005);
  const longestFirst = parts.sort(([a], [b]) => b - a).map(([share, reason]) => `${percent(share)} for ${reason}`);
  return parts.length ? `${pipes[pipe]} waits ${longestFirst.join(", ")}` : "";
}

function describeCores(task) {
  const kinds = [[task.cube_cores, "Cube"], [task.vector_cores, "Vector"]].filter(([count]) => count);
  return kinds.map((kind) => kind.join(" ")).join(" and ") || task.cores;
}

function select(task) {
  const facts = [
    ["time", `${microseconds(task.duration)} from ${microseconds(task.start_us)}`],
    ["runs as", task.cores ? `${task.kind} on ${describeCores(task)} cores` : task.kind],
    ["start-up", task.startup_us > 0 && microseconds(task.startup_us)],
    ["config", Object.entries(task.config ?? {}).map(([key, value]) => `${key}=${value}`).join(", ")],
    ["roofline", task.bound && `${microseconds(task.roofline_us)}, set by ${task.bound}`],
    ["traffic", task.bound && `${bytes(task.gm_bytes)} in GM, ${bytes(task.dram_bytes)} over DRAM`],
    ["stalls", task.diagnosis && describeStalls(task.diagnosis)],
    ["try", task.diagnosis?.advice],
    ["nodes", task.nodes.join(", ")],
    ["rule", task.rule],
    ["reason", task.reason],
    ["inputs", task.inputs.join(", ")],
    ["outputs", task.outputs.join(", ")],
  ];
  const list = facts.filter(([, value]) => value).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  const panel = document.getElementById("selected");
  const text = html("div", {}, html("h3", {}, task.name), html("dl", {}, list));
  panel.replaceChildren(text, drawPipes(task, 0.6 * panel.clientWidth - 16));
}

function drawKernels() {
  const part = (time, task) =>
    html("i", { style: `width: ${(100 * time) / byDuration[0].duration}%; background: ${COLOURS[task.kind]}` });
  const bar = (duration, task) => html("div", { class: "bar" }, part(duration, task), part(task.roofline_us, task));
  const columns = [
    { title: "Task", value: (task) => task.name },
    { title: "Type", value: (task) => task.op_type },
    { title: "Schedule", value: (task) => task.kind },
    { title: "Cores", number: true, value: (task) => task.cores },
    { title: "Time", number: true, value: (task) => task.duration, show: microseconds },
    { title: "Roofline", number: true, value: (task) => task.roofline_us, show: microseconds },
    { title: "Reached", number: true, value: (task) => task.roofline_us / task.duration, show: percent },
    { title: "Bound by", value: (task) => task.bound },
    { title: "", number: true, value: (task) => task.duration, show: bar },
  ];
  table("kernels", byDuration.filter((task) => task.bound), columns, "No task ran on the NPU.");
}

function drawStalls() {
  const lost = (task) => Math.max(task.duration - task.roofline_us, 0);
  const part = (share, stall) =>
    html("i", { style: `width: ${100 * share}%; background: ${STALL_COLOURS[stall]}`, title: `${percent(share)} for ${stalls[stall]}` });
  const bar = (_, task) => html("div", { class: "stack" }, task.diagnosis.shares.map(part));
  const columns = [
    { title: "Task", value: (task) => task.name },
    { title: "Above roofline", number: true, value: lost, show: microseconds },
    { title: "Pipe", value: (task) => pipes[task.diagnosis.pipe] },
    { title: "Waits most for", value: (task) => stalls[task.diagnosis.stall] },
    { title: "Stalls", number: true, value: (task) => task.diagnosis.shares.reduce((a, b) => a + b), show: bar },
    { title: "What to try", value: (task) => task.diagnosis.advice },
  ];
  const kernels = tasks.filter((task) => task.diagnosis).sort((a, b) => lost(b) - lost(a));
  table("stalls", kernels, columns, "No task ran on the NPU.", WORST_KERNELS);
  const key = (reason, stall) => [html("i", { style: `background: ${STALL_COLOURS[stall]}` }), reason];
  document.querySelector("#stalls .legend").append(...stalls.flatMap(key));
}

function drawMemory() {
  const { arena_bytes: arena, lower_bound_bytes: peak } = report.memory;
  const buffers = report.memory.buffers.filter((buffer) => tasks[buffer.first] && tasks[buffer.last]);
  if (!buffers.length) return content("memory").replaceChildren(html("p", {}, "The model needs no arena."));
  const [width, height] = [content("memory").clientWidth, 220];
  const [marks, x] = axis(report.run.time_us, width, height, microseconds);
  const y = (address) => height - (address / arena) * (height - 8);
  const labels = [0, 0.25, 0.5, 0.75, 1].map((part) => svg("text", { x: 0, y: y(part * arena) + 3 }, bytes(part * arena)));
  const boxes = buffers.map((buffer) => {
    const [first, last] = [tasks[buffer.first], tasks[buffer.last]];
    const place = { x: x(Math.min(first.start_us, last.start_us)), y: y(buffer.offset + buffer.bytes) };
    const size = {
      width: Math.max(x(Math.max(first.end_us, last.end_us)) - place.x, 1),
      height: Math.max(y(buffer.offset) - place.y, 1),
    };
    const tip = svg("title", {}, `${buffer.name}: ${bytes(buffer.bytes)} at ${buffer.offset}`);
    return svg("rect", { class: "buffer", ...place, ...size, fill: COLOURS[first.kind], "data-task": first.index }, tip);
  });
  const line = svg("line", { class: "peak", x1: MARGIN, x2: width - 10, y1: y(peak), y2: y(peak) });
  content("memory").replaceChildren(svg("svg", { width, height: height + 18 }, marks, labels, boxes, line));
}

function drawGraph() {
  const [x, y] = [110, (index) => 22 * index + 12];
  const edge = (from, to) => {
    const bulge = to - from === 1 ? 0 : Math.min(2 * x - 10, 22 * Math.sqrt(to - from));
    return `M${x} ${y(from)}C${x - bulge / 1.5} ${y(from)} ${x - bulge / 1.5} ${y(to)} ${x} ${y(to)}`;
  };
  const edges = tasks.flatMap((task) => task.producers.map((producer) => edge(producer, task.index)));
  const node = (task) => {
    const others = task.nodes.filter((node) => node !== task.name);
    const fused = others.length ? ` + ${others.slice(0, 4).join(", ")}${others.length > 4 ? ", …" : ""}` : "";
    return svg(
      "g",
      { "data-task": task.index },
      svg("circle", { cx: x, cy: y(task.index), r: 5, fill: COLOURS[task.kind] }),
      svg("text", { x: x + 14, y: y(task.index) + 4 }, task.op_type),
      svg("text", { class: "name", x: x + 140, y: y(task.index) + 4 }, task.name + fused),
    );
  };
  const [view, lines, nodes] = [content("graph"), svg("path", { class: "edge", d: edges.join("") }), svg("g")];
  view.replaceChildren(svg("svg", { width: "100%", height: y(tasks.length) }, lines, nodes));
  // Laying out text is slow, so only the rows near the view exist.
  const drawFrom = (row) => nodes.replaceChildren(...tasks.slice(Math.max(row - 20, 0), row + 50).map(node));
  view.onscroll = () => drawFrom(Math.floor(view.scrollTop / 22));
  drawFrom(0);
}

function drawReasons() {
  const fallbacks = byDuration.filter((task) => task.kind === "host" || task.kind === "scalar");
  const fallbackColumns = [
    { title: "Task", value: (task) => task.name },
    { title: "Runs on", value: (task) => task.kind },
    { title: "Time", number: true, value: (task) => task.duration, show: microseconds },
    { title: "Reason", value: (task) => task.reason ?? "" },
  ];
  table("fallbacks", fallbacks, fallbackColumns, "Nothing fell back.");
  const pairColumns = [
    { title: "Producer", value: (pair) => pair.producer },
    { title: "Consumer", value: (pair) => pair.consumer },
    { title: "Reason", value: (pair) => pair.reason },
  ];
  table("not-fused", report.not_fused, pairColumns, "Every pair of neighbours was fused.");
}

drawSummary();
drawTimeline();
drawKernels();
drawStalls();
drawMemory();
drawGraph();
drawReasons();
if (tasks.length) select(byDuration[0]);

document.getElementById("zoom").oninput = drawTimeline;
window.onresize = () => {
  drawTimeline();
  drawMemory();
};
document.onclick = (event) => {
  const clicked = event.target.closest("[data-task]");
  if (!clicked) return;
  select(tasks[clicked.dataset.task]);
  document.getElementById("selected").scrollIntoView({ block: "nearest", behavior: "smooth" });
};
