// A gate's cases: the most urgent ones beside its decision, and all of them in a table.

import { data } from "report/data.js";
import { caseColumn, figureColumn, pagedList, ratioColumn, table } from "report/lists.js";
import { exponent } from "report/units.js";
import { caseLink, element, mark, statusMark } from "report/widgets.js";

// The CSS class of each outcome.
const STYLES = {
  same: "low",
  faster: "low",
  slower: "fail",
  "longer delay": "fail",
  lost: "fail",
  moved: "fail",
  "not run": "fail",
  "not compared": "fail",
  inconclusive: "known",
};

export function outcomeMark(row) {
  return row.outcome ? mark(STYLES[row.outcome] ?? "none", row.outcome) : statusMark(row.status);
}

export const ratioBars = (row) => element("span", { innerHTML: row.bars ?? "" });

const movedColumn = (quantity) => ({
  title: `${quantity} change`,
  value: (row) => row.moved[quantity],
  show: exponent,
});

const columns = [
  caseColumn,
  { title: "outcome", value: (row) => row.outcome ?? row.status, show: (_, row) => outcomeMark(row), text: true },
  { title: "against the threshold", value: (row) => row.bars, show: (_, row) => ratioBars(row), text: true },
  ...Object.keys(data.pass_titles).map((pass) => ratioColumn(pass, (row) => row.passes[pass])),
  { ...figureColumn("delay", (row) => row.delay), text: true },
  { title: "rounds", value: (row) => row.rounds },
  movedColumn("value"),
  movedColumn("gradient"),
];

export function gates() {
  const cards = document.querySelectorAll(".gate .intervals");
  const decisions = document.querySelectorAll("#gate .decision");
  const draw = (row) => element("div", { className: "compared" }, caseLink(row), outcomeMark(row), ratioBars(row));
  for (const [index, { machine, cases }] of data.gates.entries()) {
    const rows = cases.map((row) => ({ ...row, machine }));
    pagedList(cards[index], { rows, size: 3, draw });
    table(decisions[index], rows, columns);
  }
}
