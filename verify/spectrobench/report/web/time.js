// Wall time and the other measures, and the CPU against the GPU.

import { data, ofRuns, present, timedPasses } from "report/data.js";
import { caseColumns, pagedList, table } from "report/lists.js";
import { isOn, state } from "report/state.js";
import { bytes, round, seconds } from "report/units.js";
import { drawing, element, section } from "report/widgets.js";

function galleries(id) {
  const title = (row) => (data.runs.length > 1 ? `${row.title} on ${row.run}` : row.title);
  const draw = (row) => element("div", {}, element("h3", {}, title(row)), drawing(row.drawing));
  if (ofRuns(id).length) pagedList(section(id), { rows: ofRuns(id), size: 4, draw });
}

export function time() {
  galleries("time");
  const last = (row) => Object.keys(row.timings).at(-1);
  const measure = (title, key, show, pass) => ({ title, value: (row) => row.measures[pass ?? last(row)]?.[key], show });
  const onDevice = (value, row) => seconds(value) + (row.launchBound.includes(last(row)) ? ", launch-bound" : "");
  table(section("time"), present.filter(last), [
    ...caseColumns.slice(0, 2),
    ...timedPasses.map((pass) => ({
      title: data.passes[pass],
      value: (row) => row.timings[pass]?.median,
      show: (value, row) => row.timings[pass].sign + seconds(value),
    })),
    measure("peak memory, forward", "peak_memory", bytes, timedPasses[0]),
    measure("peak memory, both", "peak_memory", bytes, timedPasses[2]),
    measure("audio s per s", "throughput", round),
    measure("memory floor", "floor", seconds),
    measure("first call", "first_call", seconds),
    measure("on device", "device_time", onDevice),
    measure("with copies", "with_copies", seconds),
  ]);
}

export function devices() {
  galleries("devices");
  const batch = (title, key) => ({
    title,
    value: (row) => row[key] ?? Infinity,
    show: (value) => (value === Infinity ? "at none measured" : String(value)),
  });
  const columns = [
    { title: "sweep", value: (row) => row.group, text: true },
    caseColumns[1],
    { title: "pass", value: (row) => data.passes[row.name], text: true },
    { title: "n_fft", value: (row) => row.n_fft },
    { title: "CPU threads", value: (row) => row.cpu_threads },
    batch("the GPU wins from batch", "batch"),
    batch("with copies", "batch_with_copies"),
  ];
  const choose = (rows) => rows.filter((row) => isOn(row.machine, state().machine));
  table(section("devices"), ofRuns("crossovers"), columns, { choose });
}
