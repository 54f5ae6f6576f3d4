// Each case over the commits: its timings, and how near its errors came to their limits.

import { casesWithId, data, worstFirst } from "report/data.js";
import { pagedList } from "report/lists.js";
import { byId, caseLink, drawing, element, FAULT_SIGNS, statusMark } from "report/widgets.js";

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
    const used = outcome.percent == null ? "" : `, ${outcome.percent}% of the limit`;
    const title = `${data.commits[row.machine][index]}: ${outcome.status}${used}`;
    return element("span", { className: outcome.status in FAULT_SIGNS ? "bad" : "", title }, sign(outcome));
  });
  const strip = element("span", { className: "strip" }, signs);
  return element("p", { className: "note" }, "Error against its limit, by run:", strip);
}

export const historyOf = (row) => [drawing(row.drawing), errorStrip(row)];

function card(row) {
  const where = data.runs.length > 1 ? ` on ${row.machine} ` : " ";
  const title = element("h3", {}, caseLink(row), where, statusMark(row.status));
  const whyNotTimed = casesWithId(row.id).find((each) => each.machine === row.machine)?.why_not_timed;
  const note = whyNotTimed ? element("p", { className: "note" }, whyNotTimed) : null;
  return element("div", { className: "card" }, title, note, historyOf(row));
}

export function history() {
  const everFailed = new Set(data.history.filter((row) => row.runs.some((run) => run?.status in FAULT_SIGNS)));
  const rows = data.history.toSorted((a, b) => worstFirst(a, b) || everFailed.has(b) - everFailed.has(a));
  const container = element("div", { className: "side-by-side" });
  pagedList(byId("history"), { rows, size: 6, draw: card, container });
}
