// A gate's cases: the gravest beside its decision, and all of them in a table.

import { data } from "report/data.js";
import { caseColumns, pagedList, table } from "report/lists.js";
import { exponent } from "report/units.js";
import { caseLink, element, mark, section, verdict } from "report/widgets.js";

const KINDS = {
  same: "low",
  faster: "low",
  slower: "fail",
  lost: "fail",
  moved: "fail",
  "not run": "fail",
  "not compared": "fail",
  inconclusive: "known",
};

export const decision = (row) => (row.outcome ? mark(KINDS[row.outcome] ?? "none", row.outcome) : verdict(row.status));
export const bars = (row) => element("span", { innerHTML: row.bars ?? "" });

export function gates() {
  const cards = document.querySelectorAll(".gate .intervals");
  for (const [index, { machine, code, cases }] of data.gates.entries()) {
    const rows = cases.map((row) => ({ ...row, machine }));
    const draw = (row) => element("div", { className: "compared" }, caseLink(row), decision(row), bars(row));
    pagedList(cards[index], { rows: [...rows], size: 5, draw });
    section("gate").append(element("h3", {}, `${machine}, ${code}`));
    table(section("gate"), rows, [
      caseColumns[0],
      { title: "outcome", value: (row) => row.outcome ?? row.status, show: (_, row) => decision(row), text: true },
      { title: "against the threshold", value: (row) => row.bars, show: (_, row) => bars(row), text: true },
      ...Object.entries(data.passes).map(([pass, title]) => ({
        title,
        value: (row) => row.passes[pass]?.[0],
        show: (_, row) => row.passes[pass][1],
      })),
      { title: "pairs", value: (row) => row.pairs },
      ...["value", "gradient"].map((name) => ({
        title: `${name} moved`,
        value: (row) => row.moved[name],
        show: exponent,
      })),
    ]);
  }
}
