// The open case: all that is known about it.

import { casesWith, data } from "report/data.js";
import { bars, decision } from "report/gate.js";
import { historyOf } from "report/history.js";
import { follow, go, isOn, state } from "report/state.js";
import { exponent, interval, seconds } from "report/units.js";
import { asvLink, chain, copyButton, element, picture, section, verdict } from "report/widgets.js";

const part = (title, ...content) => element("section", {}, element("h3", {}, title), ...content);
const list = (lines) =>
  element(
    "ul",
    {},
    lines.filter(Boolean).map((line) => element("li", {}, line)),
  );
const failure = (row) =>
  row.failure && element("div", { className: "failure" }, element("pre", {}, row.failure), picture(row));

function timings(row) {
  const lines = Object.entries(row.timings).map(([pass, { median, sign, relative, speedup }]) => {
    const ratios = [
      relative && `${interval(relative)} times the yardstick`,
      speedup && `against ${row.against}, ${speedup[1]}`,
    ];
    return [`${data.passes[pass]}: ${sign}${seconds(median)}`, ...ratios].filter(Boolean).join("; ");
  });
  return lines.length > 0 && part("Timings", list(lines));
}

function checks(row) {
  const lines = Object.entries(row.checks).map(([name, [status, , error, limit, words]]) => {
    const figures = error == null ? "" : `error ${exponent(error)}, limit ${exponent(limit)}; `;
    return [element("b", {}, `${name}: ${status}. `), figures + words];
  });
  const clock = row.gpu_state?.clock_mhz
    ? ` at ${row.gpu_state.clock_mhz} of ${row.gpu_state.max_clock_mhz ?? "?"} MHz`
    : "";
  const origins = Object.entries(row.origins).map(([name, origin]) => `${name} from ${origin}`);
  const strict = row.strict_mode && `strict deterministic mode: ${row.strict_mode}`;
  return part("Checks", list([...lines, ...row.warnings, strict, row.gpu && row.gpu + clock, ...origins]));
}

function gated(gate, row, toldAlready) {
  const ratios = Object.entries(row.passes).map(([pass, [, text]]) => `${data.passes[pass]}: ${text}`);
  return part(
    `Gate at ${gate.code}`,
    decision(row),
    " ",
    bars(row),
    list([row.reason, ...ratios]),
    row.failure !== toldAlready && failure(row),
  );
}

function content(id, on) {
  const row =
    casesWith(id).find((each) => !on || each.run === on) ?? casesWith(id).find((each) => isOn(on, each.machine));
  const machine = row?.machine ?? on;
  const past = data.history.find((each) => each.id === id && isOn(machine ?? each.machine, each.machine));
  const gates = data.gates.filter((gate) => gate.machine === on || isOn(gate.machine, machine));
  const inGates = gates.flatMap((gate) => gate.cases.filter((each) => each.id === id).map((each) => [gate, each]));
  const rerun = row?.rerun ?? inGates[0]?.[1].rerun;
  return [
    row && element("p", {}, verdict(row.status), ` on ${row.run}`, !row.failure && row.reason && `: ${row.reason}`),
    !(row || past || inGates.length) && element("p", {}, "This report does not have that case."),
    row && failure(row),
    element(
      "div",
      { className: "controls" },
      rerun && copyButton(rerun),
      asvLink(row?.graph, "Its graph on asv's site"),
    ),
    ...inGates.map(([gate, each]) => gated(gate, each, row?.failure)),
    row && timings(row),
    past && part("History", historyOf(past)),
    row && part("Chain", chain(row)),
    row && checks(row),
  ];
}

export function openCase() {
  const dialog = section("case");
  dialog.onclose = () => !dialog.open && state().case && go({ case: "", on: "" });
  follow(["case", "on"], ({ case: id, on }) => {
    if (!id) return dialog.close();
    const close = element("button", { type: "button", onclick: () => dialog.close() }, "Close");
    const head = element("header", {}, element("h2", { id: "case-title" }, id), close);
    dialog.replaceChildren(element("div", {}, head, content(id, on)));
    if (!dialog.open) dialog.showModal();
  });
}
