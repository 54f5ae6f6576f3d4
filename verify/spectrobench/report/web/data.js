// The records that the page was made from. Each row knows its run and machine.

export const data = JSON.parse(document.getElementById("data").textContent);

export const ofRuns = (key) =>
  data.runs.flatMap((run) => run[key].map((row) => ({ ...row, run: run.label, machine: run.machine })));

export const cases = ofRuns("cases");
export const isWrong = (row) => ["fail", "error"].includes(row.status);

const absent = new Map(data.runs.map((run) => [run.label, run.absent]));
export const present = cases.filter((row) => !absent.get(row.run).includes(row.device));

const byId = Map.groupBy(cases, (row) => row.id);
export const casesWith = (id) => byId.get(id) ?? [];

// A chart or a mean stands for the cases that it names, and any other row for itself.
export const casesOf = (row) => row.ids?.flatMap(casesWith).filter((each) => each.run === row.run) ?? [row];

const GRAVITY = ["fail", "error", "known", "pass", "unsupported", "skipped"];
export const byGravity = (a, b) => GRAVITY.indexOf(a.status) - GRAVITY.indexOf(b.status);

export const timedPasses = Object.keys(data.passes).slice(0, 3);
