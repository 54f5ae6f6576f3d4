// Implementations against each other. Only ratios of interleaved timings are shown.

import { casesOnPresentDevices, data, rowsOfAllRuns } from "report/data.js";
import {
  caseColumn,
  machineColumn,
  pagedList,
  ratioColumn,
  runtimeColumn,
  table,
  verdictColumn,
} from "report/lists.js";
import { byId, element, titleOf } from "report/widgets.js";

function whyNoRatio(row) {
  if (row.why_not_timed) return row.why_not_timed;
  const timings = Object.values(row.timings);
  if (timings.length === 0) return "not timed, so no ratio";
  if (timings.some((timing) => timing.speedup)) return null;
  return row.against ? `not timed together with ${row.against}` : "this record has no ratios";
}

// Returns the cases that have a rival: another implementation of the same thing, in the same run.
// The one that the others are compared with gets no row, unless something is wrong with it.
function comparedCases() {
  const pointOf = (row) => row.run + row.point;
  const byPoint = Map.groupBy(casesOnPresentDevices, pointOf);
  return casesOnPresentDevices.filter((row) => {
    if (row.against) return true;
    const atSamePoint = byPoint.get(pointOf(row));
    if (row.why_not_timed) return atSamePoint.length > 1;
    const isTheBase = atSamePoint.some((other) => other.against);
    return isTheBase ? row.status !== "pass" : atSamePoint.filter((other) => !other.why_not_timed).length > 1;
  });
}

// Draws the fastest settings of a sweep, or the ranking of three or more implementations.
function ranking(row) {
  const entry = (text, index) => {
    const node = element("td", { className: "text" }, text);
    node.dataset.title = row.titles[index];
    return node;
  };
  const headers = row.titles.map((title) => element("th", { scope: "col", className: "text" }, title));
  const lines = row.rows.map((texts) => element("tr", {}, texts.map(entry)));
  const table = element("table", {}, element("thead", {}, element("tr", {}, headers)), element("tbody", {}, lines));
  return element("div", { className: "ranking" }, titleOf(row), element("div", { className: "scroll" }, table));
}

export function speed() {
  const parent = byId("speed");
  const rows = comparedCases();
  if (rows.length === 0) parent.append(element("p", {}, "No benchmark has two implementations."));
  const rankings = rowsOfAllRuns("rankings");
  if (rankings.length > 0) pagedList(parent, { rows: rankings, size: 4, draw: ranking });
  table(parent, rowsOfAllRuns("means"), [
    { title: "geometric mean over the sizes", value: (row) => row.title, text: true },
    machineColumn,
    { title: "sizes", value: (row) => row.sizes, text: true },
    ...data.passes.map((pass) => ratioColumn(pass, (row) => row.means[pass])),
  ]);
  table(parent, rows, [
    caseColumn,
    machineColumn,
    runtimeColumn,
    verdictColumn,
    { title: "note", value: whyNoRatio, text: true },
    { title: "against", value: (row) => row.against, text: true },
    ...data.passes.map((pass) => ratioColumn(pass, (row) => row.timings[pass]?.speedup)),
  ]);
}
