// Implementations against each other. Only ratios that were measured in turns appear.

import { data, ofRuns, present, timedPasses } from "report/data.js";
import { caseColumns, table } from "report/lists.js";
import { element, section } from "report/widgets.js";

const ratioColumns = (read) =>
  timedPasses.map((pass) => ({
    title: data.passes[pass],
    value: (row) => read(row, pass)?.[0],
    show: (_, row) => read(row, pass)[1],
    text: true,
  }));

function whyNone(row) {
  if (!Object.keys(row.timings).length) return "not timed, so no ratio";
  if (Object.values(row.timings).some((timing) => timing.speedup)) return null;
  return row.against ? `not timed in turns with ${row.against}` : "this record has no ratios from turns";
}

export function speed() {
  const points = Map.groupBy(present, (row) => row.run + row.point);
  const isBase = (row) => !row.against && points.get(row.run + row.point).some((other) => other.against);
  const isCompared = (row) => points.get(row.run + row.point).length > 1 || row.against;
  const rows = present.filter((row) => isCompared(row) && !(isBase(row) && row.status === "pass"));
  const parent = section("speed");
  if (!rows.length) parent.append(element("p", {}, "No benchmark has two implementations."));
  table(parent, ofRuns("means"), [
    { title: "geometric mean", value: (row) => row.title, text: true },
    caseColumns[1],
    { title: "sizes", value: (row) => row.sizes, text: true },
    ...ratioColumns((row, pass) => row.means[pass]),
  ]);
  table(parent, rows, [
    ...caseColumns,
    { title: "note", value: whyNone, text: true },
    { title: "against", value: (row) => row.against, text: true },
    ...ratioColumns((row, pass) => row.timings[pass]?.speedup),
  ]);
}
