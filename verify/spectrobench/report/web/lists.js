// Lists and tables that follow the filters, and build one page of rows at a time.

import { data } from "report/data.js";
import { followFilters, selected } from "report/state.js";
import { caseLink, element, verdict } from "report/widgets.js";

const natural = new Intl.Collator("en", { numeric: true }).compare;

export const caseColumns = [
  { title: "case", value: (row) => row.id, show: (_, row) => caseLink(row), text: true },
  { title: "machine", value: (row) => (data.runs.length > 1 ? (row.run ?? row.machine) : null), text: true },
  { title: "verdict", value: (row) => row.status, show: verdict, text: true },
];

export function pagedList(
  parent,
  { rows, size, draw, container = element("div"), frame = container, choose = selected },
) {
  const count = element("span", { className: "note" });
  const more = element(
    "button",
    { type: "button", onclick: () => extend()[0]?.querySelector("a")?.focus() },
    "Show more",
  );
  let matching = [];
  function extend() {
    const shown = container.childElementCount;
    const added = matching.slice(shown, shown + size).map(draw);
    container.append(...added);
    more.hidden = container.childElementCount === matching.length;
    count.textContent = more.hidden ? "" : `${container.childElementCount} of ${matching.length} shown`;
    if (!matching.length) count.textContent = "Nothing here matches the filters.";
    return added;
  }
  function refresh() {
    matching = choose(rows);
    container.replaceChildren();
    frame.hidden = !matching.length;
    extend();
  }
  parent.append(frame, element("div", { className: "controls" }, more, count));
  followFilters(refresh);
  return refresh;
}

// A column has a title, a `value` to sort by, and optionally `show` to turn that into text or a node.
export function table(parent, rows, allColumns, options = {}) {
  if (!rows.length) return;
  const columns = allColumns.filter((column) => rows.some((row) => column.value(row) != null));
  const headers = columns.map((column) => {
    const button = element("button", { type: "button", onclick: () => sort(column) }, column.title);
    return element("th", { scope: "col", className: column.text ? "text" : "" }, button);
  });
  function cell(column, row) {
    const value = column.value(row);
    const node = element(
      "td",
      { className: column.text ? "text" : "" },
      value != null && (column.show ?? String)(value, row),
    );
    node.dataset.title = column.title;
    return node;
  }
  function sort(column) {
    const header = headers[columns.indexOf(column)];
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const each of headers) each.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort((first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "number" ? a - b : natural(a, b));
    });
    refresh();
  }
  const container = element("tbody");
  const whole = element("table", {}, element("thead", {}, element("tr", {}, headers)), container);
  const frame = element("div", { className: "scroll" }, whole);
  const draw = (row) =>
    element(
      "tr",
      {},
      columns.map((column) => cell(column, row)),
    );
  const refresh = pagedList(parent, { rows, size: 24, draw, container, frame, ...options });
}
