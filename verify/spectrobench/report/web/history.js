// Each case over the commits: its timings, and how near its errors came to their limits.

import { casesWithId, data, worstFirst } from "report/data.js";
import { pagedList } from "report/lists.js";
import { behindMark, byId, caseLink, drawing, element, FAULT_SIGNS, failureBox, statusMark } from "report/widgets.js";

const BARS = "▁▂▃▄▅▆▇█";

// To keep the page small, a run that passed is stored as its percentage alone.
function outcomeOf(run) {
  if (typeof run === "number") return { status: "pass", percent: run };
  return run ?? { status: "not run" };
}

function sign({ status, percent = 0 }) {
  if (status !== "pass") return FAULT_SIGNS[status] ?? "–";
  return BARS[Math.min(BARS.length - 1, Math.floor((percent / 100) * BARS.length))];
}

function errorStrip(row) {
  const signs = row.runs.map(outcomeOf).map((outcome, index) => {
    const used = outcome.percent == null ? "" : `, with an error of ${outcome.percent}% of its limit`;
    const title = `${data.commits[row.place][index]}: ${outcome.status}${used}`;
    return element("span", { className: outcome.status in FAULT_SIGNS ? "bad" : "", title }, sign(outcome));
  });
  const strip = element("span", { className: "strip" }, signs);
  return element("p", { className: "note" }, "The error in each run, where a full bar is its limit:", strip);
}

function failure(each) {
  const summary = element("summary", { className: "bad" }, `✕ ${each.when}`);
  const details = element("details", { className: "event" }, summary);
  details.ontoggle = () => details.replaceChildren(summary, failureBox(each) ?? "Its record gives no reason.");
  return details;
}

export function historyOf(row) {
  const slowdown = row.slowdown && element("p", { className: "event partial" }, `▲ ${row.slowdown}`);
  const lastRan = row.last_ran && element("p", { className: "event note" }, `It last ran at ${row.last_ran}.`);
  return [slowdown, ...row.failures.map(failure), lastRan, drawing(row.drawing), errorStrip(row)];
}

const hasSeveralPlaces = Object.keys(data.commits).length > 1;

function card(row) {
  const latest = casesWithId(row.id).find((each) => each.run === row.run);
  const where = hasSeveralPlaces ? ` on ${row.place} ` : " ";
  const title = element("h3", {}, caseLink(row), where, statusMark(row.status), " ", behindMark(latest?.behind));
  const note = latest?.why_not_timed ? element("p", { className: "note" }, latest.why_not_timed) : null;
  return element("div", { className: "card" }, title, note, historyOf(row));
}

export function history() {
  const urgency = (row) => 2 * Boolean(row.slowdown) + (row.failures.length > 0);
  const isPast = (row) => !row.run; // its machine has moved on to another environment
  const rows = data.history.toSorted((a, b) => isPast(a) - isPast(b) || worstFirst(a, b) || urgency(b) - urgency(a));
  const container = element("div", { className: "side-by-side" });
  pagedList(byId("history"), { rows, size: 6, draw: card, container });
}
