// Every check of every case, and what each benchmark computes.

import { byGravity, cases, present } from "report/data.js";
import { caseColumns, pagedList, table } from "report/lists.js";
import { selected, state } from "report/state.js";
import { percent, times } from "report/units.js";
import { chain, element, mark, section } from "report/widgets.js";

function outcome([status, share, error, , words]) {
  if (status === "pass") return mark(share < 0.6 ? "low" : "high", error ? `✓ ${percent(share)}` : "✓", words);
  if (status === "fail") return mark("fail", share < 1e4 ? `✕ ${times(share)}` : "✕", words);
  if (status === "known") return mark("known", "!", words);
  return mark("none", status === "undecided" ? "?" : "–", words);
}

export function verification() {
  const count = (row) => Object.keys(row.checks).length;
  const names = new Set(present.toSorted((a, b) => count(b) - count(a)).flatMap((row) => Object.keys(row.checks)));
  const columns = [...names].map((name) => ({
    title: name,
    value: (row) => row.checks[name]?.[1],
    show: (_, row) => outcome(row.checks[name]),
  }));
  const isPresent = new Set(present); // an absent device has a note, and rows only for those who ask
  const choose = (rows) => selected(rows).filter((row) => isPresent.has(row) || state().verdict);
  table(section("verification"), cases.toSorted(byGravity), [...caseColumns, ...columns], { choose });
}

export function benchmarks() {
  const choose = (rows) => [...Map.groupBy(selected(rows), (row) => row.benchmark).values()].map(([first]) => first);
  const draw = (row) =>
    element("div", { className: "card" }, element("h3", {}, `${row.benchmark}: ${row.transform}`), chain(row));
  const container = element("div", { className: "side-by-side" });
  pagedList(section("benchmarks"), { rows: cases, size: 12, draw, container, choose });
}
