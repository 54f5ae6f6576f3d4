// Every check of every case, and what each benchmark computes.

import { cases, casesOnPresentDevices, data, worstFirst } from "report/data.js";
import { caseColumn, machineColumn, pagedList, runtimeColumn, table, verdictColumn } from "report/lists.js";
import { selected, state } from "report/state.js";
import { byId, caseLink, chain, element, mark } from "report/widgets.js";

const NEAR_THE_LIMIT = 0.6; // the legend in page.jinja states it too

export const NOT_RUN = "not run";
export const SIGNS_IN_WORDS = {
  pass: "✓ passed",
  fail: "✕ failed",
  known: "! failed, and listed as a known issue",
  undecided: "? undecided",
  unsupported: "– not supported",
  [NOT_RUN]: "∅ did not run",
};
const STYLES = { pass: "low", fail: "fail", known: "known" };

// The checks that any case has run, in the order in which they run.
const namesInUse = new Set(cases.flatMap((row) => Object.keys(row.checks)));
export const checkNames = [...new Set([...data.check_order, ...namesInUse])].filter((name) => namesInUse.has(name));

function checkEntry(name, row) {
  const { status, fraction, text } = row.checks[name] ?? { status: NOT_RUN, text: row.why_others_did_not_run };
  const words = SIGNS_IN_WORDS[status];
  const title = `${name} ${words.slice(2)}${text ? `: ${text}` : ""}`;
  const isNear = status === "pass" && fraction >= NEAR_THE_LIMIT;
  const sign = isNear ? mark("high", "◐", title) : mark(STYLES[status] ?? "none", words[0], title);
  return Object.assign(caseLink(row, sign, name), { ariaLabel: title });
}

function checkColumn(name) {
  return {
    title: name,
    hint: data.questions[name],
    value: (row) => row.checks[name]?.fraction ?? -1,
    show: (_, row) => checkEntry(name, row),
  };
}

export function verification() {
  for (const name of checkNames) {
    byId("questions").lastChild.append(element("dt", {}, name), element("dd", {}, data.questions[name]));
  }
  const columns = [caseColumn, machineColumn, runtimeColumn, verdictColumn, ...checkNames.map(checkColumn)];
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
