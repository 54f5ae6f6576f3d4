// Every check of every case, and what each benchmark computes.

import { cases, casesOnPresentDevices, worstFirst } from "report/data.js";
import { caseColumn, machineColumn, pagedList, table, verdictColumn } from "report/lists.js";
import { selected, state } from "report/state.js";
import { percent, times } from "report/units.js";
import { byId, chain, element, mark } from "report/widgets.js";

const NEAR_THE_LIMIT = 0.6; // the legend in page.jinja states it too
const LARGEST_FACTOR_SHOWN = 1e4;

// `fraction` is the check's error over its limit.
function checkMark({ status, fraction, error, text }) {
  if (status === "pass") {
    return mark(fraction < NEAR_THE_LIMIT ? "low" : "high", error ? `✓ ${percent(fraction)}` : "✓", text);
  }
  if (status === "fail") return mark("fail", fraction < LARGEST_FACTOR_SHOWN ? `✕ ${times(fraction)}` : "✕", text);
  if (status === "known") return mark("known", "!", text);
  return mark("none", status === "undecided" ? "?" : "–", text);
}

// Returns the names of all checks, in the order of the case that has the most.
function checkNames() {
  const lists = casesOnPresentDevices.map((row) => Object.keys(row.checks));
  return [...new Set(lists.sort((a, b) => b.length - a.length).flat())];
}

function checkColumn(name) {
  return { title: name, value: (row) => row.checks[name]?.fraction, show: (_, row) => checkMark(row.checks[name]) };
}

export function verification() {
  const columns = [caseColumn, machineColumn, verdictColumn, ...checkNames().map(checkColumn)];
  // The cases of an absent device have a note. They get rows only when the reader filters by verdict.
  const present = new Set(casesOnPresentDevices);
  const choose = (rows) => selected(rows).filter((row) => present.has(row) || state().verdict);
  table(byId("verification"), cases.toSorted(worstFirst), columns, { choose });
}

function firstOfEachBenchmark(rows) {
  return [...Map.groupBy(rows, (row) => row.benchmark).values()].map(([first]) => first);
}

export function benchmarks() {
  const choose = (rows) => firstOfEachBenchmark(selected(rows));
  const title = (row) => element("h3", {}, `${row.benchmark}: ${row.transform}`);
  const draw = (row) => element("div", { className: "card" }, title(row), chain(row));
  const container = element("div", { className: "side-by-side" });
  pagedList(byId("benchmarks"), { rows: cases, size: 12, draw, container, choose });
}
