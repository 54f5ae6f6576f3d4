// Wall time and the other measures, those of streams, and the CPU against the GPU.

import { casesOnPresentDevices, data, rowsOfAllRuns } from "report/data.js";
import { caseColumn, figureColumn, machineColumn, pagedList, table } from "report/lists.js";
import { namesMachine, state } from "report/state.js";
import { bytes, round, seconds } from "report/units.js";
import { byId, drawing, element, titleOf } from "report/widgets.js";

// Adds a section's charts. The runs hold them under the section's id.
function galleries(id) {
  const rows = rowsOfAllRuns(id);
  const draw = (row) => element("div", {}, titleOf(row), drawing(row.drawing));
  if (rows.length > 0) pagedList(byId(id).querySelector(".galleries"), { rows, size: 4, draw });
}

// This is forward + backward, or forward for a case that has no backward.
const fullestPass = (row) => data.passes.findLast((pass) => pass in row.timings);

function timeColumn(pass) {
  return {
    title: data.pass_titles[pass],
    value: (row) => row.timings[pass]?.median,
    show: (value, row) => row.timings[pass].sign + seconds(value),
  };
}

function measureColumn(title, name, show, pass) {
  return { title, value: (row) => row.measures[pass ?? fullestPass(row)]?.[name], show };
}

function deviceTime(value, row) {
  return seconds(value) + (row.launch_bound.includes(fullestPass(row)) ? ", launch-bound" : "");
}

export function time() {
  galleries("time");
  const timed = casesOnPresentDevices.filter((row) => Object.keys(row.timings).length > 0);
  const neverTimed = casesOnPresentDevices.filter((row) => row.why_not_timed);
  table(byId("time"), timed.concat(neverTimed), [
    caseColumn,
    machineColumn,
    ...data.passes.map(timeColumn),
    measureColumn("peak memory, forward", "peak_memory", bytes, "forward"),
    measureColumn("peak memory, forward + backward", "peak_memory", bytes, "forward_backward"),
    measureColumn("seconds of audio per second", "throughput", round),
    measureColumn("least possible time", "floor", seconds),
    measureColumn("first call", "first_call", seconds),
    measureColumn("GPU busy for", "device_time", deviceTime),
    measureColumn("with copies", "with_copies", seconds),
    { title: "note", value: (row) => row.why_not_timed, show: () => "not timed", text: true },
  ]);
}

export function streams() {
  const rows = casesOnPresentDevices.filter((row) => row.stream);
  const figures = data.stream_titles.map((title) => figureColumn(title, (row) => row.stream[title]));
  table(byId("streams"), rows, [caseColumn, machineColumn, ...figures]);
}

function batchColumn(title, key) {
  return {
    title,
    value: (row) => row[key] ?? Infinity,
    show: (value) => (value === Infinity ? "at none measured" : String(value)),
  };
}

export function devices() {
  galleries("devices");
  const columns = [
    { title: "cases", value: (row) => row.group, text: true },
    machineColumn,
    { title: "pass", value: (row) => data.pass_titles[row.name], text: true },
    { title: "n_fft", value: (row) => row.n_fft },
    { title: "CPU threads", value: (row) => row.cpu_threads },
    batchColumn("the GPU wins from batch", "batch"),
    batchColumn("with copies", "batch_with_copies"),
  ];
  const choose = (rows) => rows.filter((row) => namesMachine(row.machine, state().machine));
  table(byId("devices"), rowsOfAllRuns("crossovers"), columns, { choose });
}
