// The dialog that shows all that is known about one case.

import { casesWithId, data } from "report/data.js";
import { outcomeMark, ratioBars } from "report/gate.js";
import { historyOf } from "report/history.js";
import { namesMachine, navigate, state, watch } from "report/state.js";
import { exponent, interval, seconds } from "report/units.js";
import { asvLink, byId, chain, copyButton, element, picture, statusMark } from "report/widgets.js";

const section = (title, ...content) => element("section", {}, element("h3", {}, title), ...content);

function list(lines) {
  const items = lines.filter(Boolean).map((line) => element("li", {}, line));
  return element("ul", {}, items);
}

function summary(row) {
  const reason = row.reason && !row.failure ? `: ${row.reason}` : ""; // a failure's own text gives the reason
  return element("p", {}, statusMark(row.status), ` on ${row.run}${reason}`);
}

function failure(row) {
  if (!row.failure) return null;
  return element("div", { className: "failure" }, element("pre", {}, row.failure), picture(row));
}

function timings(row) {
  if (row.why_not_timed) return section("Timings", list([row.why_not_timed]));
  const lines = Object.entries(row.timings).map(([pass, timing]) => {
    const parts = [`${data.pass_titles[pass]}: ${timing.sign}${seconds(timing.median)}`];
    if (timing.relative) parts.push(`${interval(timing.relative)} times the yardstick`);
    if (timing.speedup) parts.push(`against ${row.against}, ${timing.speedup.text}`);
    return parts.join("; ");
  });
  return lines.length > 0 ? section("Timings", list(lines)) : null;
}

function stream(row) {
  if (!row.stream) return null;
  const titles = data.stream_titles.filter((title) => title in row.stream);
  return section("Stream", list(titles.map((title) => `${title}: ${row.stream[title].text}`)));
}

function checks(row) {
  const lines = Object.entries(row.checks).map(([name, check]) => {
    const figures = check.error == null ? "" : `error ${exponent(check.error)}, limit ${exponent(check.limit)}; `;
    return [element("b", {}, `${name}: ${check.status}. `), figures + check.text];
  });
  lines.push(...row.warnings);
  if (row.strict_mode) lines.push(`strict deterministic mode: ${row.strict_mode}`);
  if (row.gpu) lines.push(row.gpu + clockSpeed(row.gpu_state));
  lines.push(...row.origins);
  for (const [name, version] of Object.entries(row.runtimes)) lines.push(`${name} ${version}`);
  return section("Checks", list(lines));
}

function clockSpeed(gpuState) {
  return gpuState?.clock_mhz ? ` at ${gpuState.clock_mhz} of ${gpuState.max_clock_mhz ?? "?"} MHz` : "";
}

function inGate(row, failureShownAbove) {
  const ratios = Object.entries(row.passes).map(([pass, ratio]) => `${data.pass_titles[pass]}: ${ratio.text}`);
  return section(
    `Gate at ${row.code}`,
    outcomeMark(row),
    " ",
    ratioBars(row),
    list([row.why_not_timed, row.reason, ...ratios, row.delay && `delay: ${row.delay.text}`, ...(row.notes ?? [])]),
    row.failure === failureShownAbove ? null : failure(row),
  );
}

// Looks a case up in the latest runs, the history and the gates. `on` is the label of a run or of a gate, if any.
function find(id, on) {
  const rows = casesWithId(id);
  const latest = rows.find((row) => !on || row.run === on) ?? rows.find((row) => namesMachine(on, row.machine));
  const machine = latest?.machine ?? on;
  const past = data.history.find((row) => row.id === id && namesMachine(machine ?? row.machine, row.machine));
  const gated = data.gates
    .filter((gate) => gate.machine === on || namesMachine(gate.machine, machine))
    .flatMap((gate) => gate.cases.filter((row) => row.id === id).map((row) => ({ ...row, code: gate.code })));
  return { latest, past, gated };
}

function content(id, on) {
  const { latest, past, gated } = find(id, on);
  if (!latest && !past && gated.length === 0) return [element("p", {}, "This report does not have that case.")];
  const copy = copyButton(latest?.rerun ?? gated[0]?.rerun);
  const parts = latest ? [summary(latest), failure(latest)] : [];
  parts.push(element("div", { className: "controls" }, copy, asvLink(latest?.graph, "Its graph on asv's site")));
  for (const row of gated) parts.push(inGate(row, latest?.failure));
  if (latest) parts.push(timings(latest));
  parts.push(stream(latest ?? gated[0] ?? {}));
  if (past) parts.push(section("History", historyOf(past)));
  if (latest) parts.push(section("Chain", chain(latest)), checks(latest));
  return parts;
}

export function caseDialog() {
  const dialog = byId("case");
  dialog.onclose = () => {
    // The event comes late, so another case may have been opened since.
    if (!dialog.open && state().case) navigate({ case: "", on: "" });
  };
  watch(["case", "on"], ({ case: id, on }) => {
    if (!id) {
      dialog.close();
      return;
    }
    const close = element("button", { type: "button", onclick: () => dialog.close() }, "Close");
    const header = element("header", {}, element("h2", { id: "case-title" }, id), close);
    dialog.replaceChildren(element("div", {}, header, content(id, on)));
    if (!dialog.open) dialog.showModal();
  });
}
