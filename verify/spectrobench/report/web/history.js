// Each case over the commits: its timings, and how near its errors came to their limits.

import { byGravity, data } from "report/data.js";
import { pagedList } from "report/lists.js";
import { caseLink, drawing, element, section, verdict } from "report/widgets.js";

const BARS = "▁▂▃▄▅▆▇█";
const SIGNS = { fail: "✕", error: "✕", known: "!" };

function errors(row) {
  const cells = row.runs.map((run, index) => {
    const [status, percent] = typeof run === "number" ? ["pass", run] : (run ?? ["not run"]);
    const title = `${data.commits[row.machine][index]}: ${status}${percent == null ? "" : `, ${percent}% of the limit`}`;
    const bar = BARS[Math.min(BARS.length - 1, Math.floor(((percent ?? 0) / 100) * BARS.length))];
    return element(
      "span",
      { className: status in SIGNS ? "bad" : "", title },
      status === "pass" ? bar : (SIGNS[status] ?? "–"),
    );
  });
  return element(
    "p",
    { className: "note" },
    "Error against its limit, by run:",
    element("span", { className: "strip" }, cells),
  );
}

export const historyOf = (row) => [drawing(row.drawing), errors(row)];

export function history() {
  const where = (row) => (data.runs.length > 1 ? ` on ${row.machine} ` : " ");
  const title = (row) => element("h3", {}, caseLink(row), where(row), verdict(row.status));
  const draw = (row) => element("div", { className: "card" }, title(row), historyOf(row));
  const everFailed = (row) => row.runs.some((run) => run?.[0] in SIGNS);
  const rows = data.history.toSorted((a, b) => byGravity(a, b) || everFailed(b) - everFailed(a));
  pagedList(section("history"), { rows, size: 6, draw, container: element("div", { className: "side-by-side" }) });
}
