// The data that page.py has put in the page, as rows. Each row knows its run and machine.

export const data = JSON.parse(document.getElementById("data").textContent);

// Returns the rows that all runs have under this key.
export function rowsOfAllRuns(key) {
  return data.runs.flatMap((run) =>
    run[key].map((row) => ({ ...row, run: run.label, machine: run.machine, behind: run.behind })),
  );
}

export const cases = rowsOfAllRuns("cases");

const absentDevices = new Map(data.runs.map((run) => [run.label, run.absent_devices]));
export const casesOnPresentDevices = cases.filter(
  (row) => row.failed_at || !absentDevices.get(row.run).includes(row.device),
);

const casesById = Map.groupBy(cases, (row) => row.id);
export const casesWithId = (id) => casesById.get(id) ?? [];

// Returns the cases that a row stands for. A chart or a mean names several, and any other row is a case itself.
export function casesOf(row) {
  if (!row.ids) return [row];
  return row.ids.flatMap(casesWithId).filter((each) => each.run === row.run);
}

// A gate that was joined from several machines is labelled with all their names.
export const machinesIn = (label) => label.split(", ");

export const isWrong = (row) => ["fail", "error"].includes(row.status);

// Makes a test of whether a row is one of these cases, on the same machine.
function isAmong(rows) {
  const keys = new Set(rows.flatMap((row) => machinesIn(row.machine).map((machine) => `${machine} ${row.id}`)));
  return (row) => machinesIn(row.machine).some((machine) => keys.has(`${machine} ${row.id}`));
}

export const gatedCases = data.gates.flatMap(({ machine, code, cases }) =>
  cases.map((row) => ({ ...row, machine, code })),
);
export const blocksTheRelease = isAmong(gatedCases.filter((row) => row.blocks));
export const isSlower = isAmong([
  ...gatedCases.filter((row) => row.is_slower),
  ...data.history.filter((row) => row.run && row.slowdown),
]);

const WORST_FIRST = ["fail", "error", "known", "pass", "unsupported", "skipped"];
export const worstFirst = (a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status);
