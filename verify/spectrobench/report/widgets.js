// Units, tables and charts. Users' text enters the page as text nodes, or escaped for Plotly.
"use strict";

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

const inert = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const round = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;
const whole = new Intl.NumberFormat("en-US").format;
const scaled = (units) => (value) => {
  const [size, unit] = units.find(([size]) => value >= 0.9995 * size) || units.at(-1);
  return `${round(value / size)} ${unit}`;
};
const seconds = scaled([[1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);
const bytes = scaled([[1e9, "GB"], [1e6, "MB"], [1e3, "kB"]]);
const times = (value) => `${round(value)}×`;
const percent = (value) => (value > 0 && value < 0.01 ? "<1%" : `${Math.round(100 * value)}%`);
const exponent = (value) => (value ? value.toExponential(1) : "0");
const natural = new Intl.Collator("en", { numeric: true }).compare;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    groups.has(name) ? groups.get(name).push(item) : groups.set(name, [item]);
  }
  return groups;
}

// A list that can be filtered, and that builds only one page of items at a time.
function pagedList(parent, { items, text, size, draw, container, frame = container, choices }) {
  const search = element("input", { type: "search", placeholder: "Filter, e.g. mel n_fft=512", ariaLabel: "Filter" });
  const select = choices && element("select", { ariaLabel: "Status" }, Object.keys(choices).map((name) => element("option", {}, name)));
  const count = element("span", { className: "note" });
  const more = element("button", { onclick: () => extend() }, "Show more");
  let matching, shown;
  function extend() {
    container.append(...matching.slice(shown, shown + size).map(draw));
    shown = Math.min(shown + size, matching.length);
    count.textContent = `${shown} of ${matching.length} shown`;
    more.hidden = shown === matching.length;
  }
  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/);
    const chosen = select ? choices[select.value] : () => true;
    matching = items.filter((item) => chosen(item) && words.every((word) => text(item).toLowerCase().includes(word)));
    container.querySelectorAll(".js-plotly-plot").forEach((node) => Plotly.purge(node));
    container.replaceChildren();
    shown = 0;
    extend();
  }
  const controls = element("div", { className: "controls", oninput: refresh, hidden: items.length < 2 }, search, select, count);
  parent.append(items.length > 1 ? controls : "", frame, element("div", { className: "controls" }, more));
  refresh();
  return refresh;
}

// A column has a title, a `value` to sort by, and optionally `show` to turn it into text or a node.
function table(parent, rows, columns, { details, choices } = {}) {
  columns = columns.filter((column) => rows.some((row) => column.value(row) != null));
  const headers = columns.map((column) =>
    element("th", { className: column.text ? "text" : "" }, element("button", { onclick: () => sort(column) }, column.title)));
  const body = element("tbody");
  const frame = element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, headers)), body));
  function draw(row) {
    const cells = columns.map((column) => {
      const value = column.value(row);
      return element("td", { className: column.text ? "text" : "" }, value == null ? "" : (column.show || String)(value, row));
    });
    const line = element("tr", {}, cells);
    if (details) {
      const toggle = element("button", { ariaExpanded: "false" }, ...cells[0].childNodes);
      cells[0].append(toggle);
      line.onclick = () => {
        const open = toggle.ariaExpanded === "true";
        toggle.ariaExpanded = String(!open);
        if (open) line.nextSibling.remove();
        else line.after(element("tr", { className: "details" }, element("td", { colSpan: columns.length }, details(row))));
      };
    }
    return line;
  }
  const text = (row) => columns.map((column) => column.value(row)).filter((value) => typeof value === "string").join(" ");
  const refresh = pagedList(parent, { items: rows, text, size: 30, draw, container: body, frame, choices });
  function sort(column) {
    const header = headers[columns.indexOf(column)];
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((each) => (each.ariaSort = null));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort((first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "number" ? a - b : natural(a, b));
    });
    refresh();
  }
}

// Okabe and Ito's colours stay apart for colour-blind readers; symbols differ too.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "star"];
const look = (index) => ({
  mode: "lines+markers",
  line: { color: COLOURS[index % COLOURS.length], width: 1.8 },
  marker: { symbol: SYMBOLS[index % SYMBOLS.length], size: 7 },
});

// A log axis with ticks at round values, labelled in readable units.
function logAxis(values, label) {
  if (!values.length) return { visible: false };
  const [low, high] = [Math.log10(Math.min(...values)) - 0.25, Math.log10(Math.max(...values)) + 0.2];
  const tickvals = [];
  for (let power = Math.floor(low); power <= high; power++) {
    tickvals.push(...(high - low > 3 ? [1] : high - low > 1.2 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7]).map((step) => step * 10 ** power));
  }
  return { type: "log", range: [low, high], tickvals, ticktext: tickvals.map(label), automargin: true };
}

function sizeAxis(title, values) {
  const sizes = [...new Set(values)].sort((a, b) => a - b);
  const range = [Math.log10(sizes[0]) - 0.12, Math.log10(sizes.at(-1)) + 0.12];
  const tickvals = [];
  for (const size of sizes) { // leave out labels that would touch
    if (!tickvals.length || Math.log10(size / tickvals.at(-1)) > (range[1] - range[0]) / 11) tickvals.push(size);
  }
  return { type: "log", title: { text: title, standoff: 4 }, range, tickvals, ticktext: tickvals.map(String), automargin: true };
}

const plotlyLoaded = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));

// Drawn once it is in the page, in a task of its own so that the page stays responsive.
function chart(title, traces, layout) {
  const node = element("div", { className: "chart", role: "img", ariaLabel: title });
  const common = {
    title: { text: inert(title), font: { size: 13 }, x: 0.02, xanchor: "left" },
    margin: { l: 8, r: 8, t: 30, b: 8 },
    font: { family: "system-ui, sans-serif", size: 12 },
    showlegend: true,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    dragmode: false,
  };
  const draw = () => node.isConnected && Plotly.newPlot(node, traces, { ...common, ...layout }, { displayModeBar: false, responsive: true });
  plotlyLoaded.then(() => setTimeout(draw));
  return node;
}
