// Lists and tables that follow the filters, and build one page of rows at a time.

import { cases, data } from "report/data.js";
import { navigate, remember, selected, state, watch, watchFilters } from "report/state.js";
import { behindMark, caseLink, element, statusMark } from "report/widgets.js";

// Names something of a list for the URL, by the list's section and its number there.
const counts = new Map();
function keyFor(parent, what) {
  const key = `${what}-${parent.closest("section").id}`;
  counts.set(key, (counts.get(key) ?? 0) + 1);
  return `${key}-${counts.get(key)}`;
}

// Adds a list to `parent`, and returns a function that builds it anew.
//   size       how many rows a page has
//   draw       makes the node of one row
//   container  takes those nodes
//   frame      holds the container, and is hidden when no row matches
//   choose     returns the rows that match the filters
export function pagedList(
  parent,
  { rows, size, draw, container = element("div"), frame = container, choose = selected },
) {
  const count = element("span", { className: "note" });
  const more = element("button", { type: "button" }, "Show more");
  const key = keyFor(parent, "rows");
  let matching = [];

  function addRows(wanted) {
    const shown = container.childElementCount;
    const added = matching.slice(shown, shown + wanted).map(draw);
    container.append(...added);
    more.hidden = container.childElementCount === matching.length;
    count.textContent = more.hidden ? "" : `${container.childElementCount} of ${matching.length} shown`;
    if (matching.length === 0) count.textContent = "Nothing here matches the filters.";
    return added;
  }

  function refresh() {
    matching = choose(rows);
    container.replaceChildren();
    frame.hidden = matching.length === 0;
    addRows(Math.max(size, Number(state()[key]) || 0));
  }

  more.onclick = () => {
    const [firstAdded] = addRows(size);
    remember({ [key]: container.childElementCount });
    firstAdded?.querySelector("a")?.focus();
  };
  parent.append(frame, element("div", { className: "controls" }, more, count));
  watchFilters(refresh);
  return refresh;
}

const hasOtherRuntimes = cases.some((row) => row.runtime && row.runtime !== "torch");

// A column has these keys. One that has no value in any row is left out.
//   title
//   value(row)        what it is sorted by
//   show(value, row)  the text or node to show, if that is not the value itself
//   hint              what the title's tooltip says
//   text              whether it holds text, which is aligned left, and not figures
export const caseColumn = { title: "case", value: (row) => row.id, show: (_, row) => caseLink(row), text: true };
export const verdictColumn = {
  title: "verdict",
  value: (row) => row.status,
  show: (status, row) => [statusMark(status), row.failed_at && ` at ${row.failed_at}, and not run since`],
  text: true,
};
export const machineColumn = {
  title: "machine",
  value: (row) => (data.runs.length > 1 ? (row.run ?? row.machine) : null),
  show: (label, row) => [`${label} `, behindMark(row.behind)],
  text: true,
};
// It is left out where all cases are written in torch.
export const runtimeColumn = {
  title: "runs in",
  value: (row) => (hasOtherRuntimes ? row.runtime : null),
  text: true,
};

// Makes a column of figures that each come with a `value` to sort by, and a `text` to show.
export function figureColumn(title, figureOf) {
  return { title, value: (row) => figureOf(row)?.value, show: (_, row) => figureOf(row).text };
}

export const ratioColumn = (pass, ratioOf) => ({ ...figureColumn(data.pass_titles[pass], ratioOf), text: true });

const classOf = (column) => (column.text ? "text" : "");

function tableEntry(column, row) {
  const value = column.value(row);
  const show = column.show ?? String;
  const node = element("td", { className: classOf(column) }, value == null ? null : show(value, row));
  node.dataset.title = column.title; // on a phone, the style sheet puts it before the value
  return node;
}

const compareText = new Intl.Collator("en", { numeric: true }).compare;

// `direction` is 1 or -1. Missing values come last in both.
function compareValues(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (typeof a === "number" ? a - b : compareText(a, b));
}

// Adds a table that can be sorted by any column. `options` go to `pagedList`.
export function table(parent, rows, allColumns, options = {}) {
  if (rows.length === 0) return;
  const columns = allColumns.filter((column) => rows.some((row) => column.value(row) != null));
  const key = keyFor(parent, "sort"); // it holds a column's title, after a minus sign for the descending order
  const sorted = [...rows];
  const headers = columns.map(({ title, hint = "" }, index) => {
    const onclick = () => navigate({ [key]: state()[key] === title ? `-${title}` : title }, { replace: true });
    const button = element("button", { type: "button", title: hint, onclick }, title);
    return element("th", { scope: "col", className: classOf(columns[index]) }, button);
  });

  function sortBy(order = "") {
    const direction = order.startsWith("-") ? -1 : 1;
    const column = columns.find((each) => each.title === order.replace(/^-/, ""));
    for (const each of headers) each.ariaSort = null;
    for (const [index, row] of rows.entries()) sorted[index] = row;
    if (!column) return;
    headers[columns.indexOf(column)].ariaSort = direction > 0 ? "ascending" : "descending";
    sorted.sort((a, b) => compareValues(column.value(a), column.value(b), direction));
  }

  function draw(row) {
    const entries = columns.map((column) => tableEntry(column, row));
    return element("tr", {}, entries);
  }

  const container = element("tbody");
  const head = element("thead", {}, element("tr", {}, headers));
  const frame = element("div", { className: "scroll" }, element("table", {}, head, container));
  let refresh;
  watch([key], (chosen) => {
    sortBy(chosen[key]);
    refresh?.();
  });
  refresh = pagedList(parent, { rows: sorted, size: 24, draw, container, frame, ...options });
}
