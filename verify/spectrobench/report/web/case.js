// The dialog that shows all that is known about one case.

import { casesWithId, data, gatedCases, isWrong } from "report/data.js";
import { outcomeMark, ratioBars } from "report/gate.js";
import { historyOf } from "report/history.js";
import { namesMachine, navigate, state, watch } from "report/state.js";
import { seconds } from "report/units.js";
import { checkNames, NOT_RUN, SIGNS_IN_WORDS } from "report/verification.js";
import { asvLink, behindMark, byId, chain, copyButton, element, failureBox, statusMark } from "report/widgets.js";

const section = (title, ...content) => element("section", {}, element("h3", {}, title), ...content);

function list(lines) {
  const items = lines.filter(Boolean).map((line) => element("li", {}, line));
  return element("ul", {}, items);
}

function command(text) {
  if (!text) return null;
  return element("div", { className: "controls" }, element("code", { className: "command" }, text), copyButton(text));
}

function summary(row) {
  const reason = row.reason && !row.failure ? `: ${row.reason}` : ""; // a failure's own text gives the reason
  const when = row.failed_at ? ` at ${row.failed_at}, and not run since` : "";
  return element("p", {}, statusMark(row.status), ` on ${row.run}${when}${reason} `, behindMark(row.behind));
}

function timings(row) {
  if (row.why_not_timed) return section("Timings", list([row.why_not_timed]));
  const lines = Object.entries(row.timings).map(([pass, timing]) => {
    const parts = [`${data.pass_titles[pass]}: ${timing.sign}${seconds(timing.median)}`];
    if (timing.relative) parts.push(`against a plain torch STFT, ${timing.relative}`);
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
  const items = checkNames.map((name) => {
    const { status, text } = row.checks[name] ?? { status: NOT_RUN, text: row.why_others_did_not_run };
    const answer = element("b", {}, SIGNS_IN_WORDS[status]);
    const question = `${name}: ${data.questions[name] ?? ""} `;
    return element("li", { id: `check-${name}`, tabIndex: -1 }, question, answer, text && `: ${text}`);
  });
  return section("Checks", element("ul", {}, items));
}

function circumstances(row) {
  const lines = [...row.warnings];
  if (row.strict_mode) lines.push(`strict deterministic mode: ${row.strict_mode}`);
  if (row.gpu) lines.push(row.gpu + clockSpeed(row.gpu_state));
  lines.push(...row.origins);
  for (const [name, version] of Object.entries(row.runtimes)) lines.push(`${name} ${version}`);
  return lines.length > 0 ? section("Notes", list(lines)) : null;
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
    row.failure === failureShownAbove ? null : failureBox(row),
  );
}

// Looks a case up in the latest runs, the history and the gates. `on` is the label of a run or of a gate, if any.
function find(id, on) {
  const rows = casesWithId(id);
  const latest = rows.find((row) => !on || row.run === on) ?? rows.find((row) => namesMachine(on, row.machine));
  const machine = latest?.machine ?? on;
  const past = data.history.filter((row) => row.id === id && namesMachine(machine ?? row.machine, row.machine));
  const gated = gatedCases.filter((row) => row.id === id && (row.machine === on || namesMachine(row.machine, machine)));
  return { latest, past, gated };
}

// Returns the one command that shows again what is wrong with a case. For a slowdown, that must time it.
function mainCommand({ latest, gated }) {
  if (latest && isWrong(latest)) return latest.rerun;
  const blocking = gated.find((row) => row.blocks);
  const slower = [...document.querySelectorAll(".slowdown")].find(
    ({ dataset }) => dataset.case === latest?.id && dataset.run === latest.run,
  );
  return blocking?.rerun ?? slower?.querySelector(".command")?.textContent ?? latest?.rerun ?? gated[0]?.rerun;
}

function content(id, on) {
  const { latest, past, gated } = find(id, on);
  if (!latest && past.length + gated.length === 0) return [element("p", {}, "This report does not have that case.")];
  const parts = latest ? [summary(latest), failureBox(latest)] : [];
  parts.push(command(mainCommand({ latest, gated })), asvLink(latest?.graph, "Its graph on asv's site"));
  for (const row of gated) parts.push(inGate(row, latest?.failure));
  if (latest) parts.push(timings(latest));
  parts.push(stream(latest ?? gated[0] ?? {}));
  for (const row of past) parts.push(section(`History on ${row.place}`, historyOf(row)));
  if (latest) parts.push(section("What it computes", chain(latest)), checks(latest), circumstances(latest));
  return parts;
}

export function caseDialog() {
  const dialog = byId("case");
  dialog.onclose = () => {
    // The event comes late, so another case may have been opened since.
    if (!dialog.open && state().case) navigate({ case: "", on: "", check: "" });
  };
  watch(["case", "on", "check"], ({ case: id, on, check }) => {
    if (!id) {
      dialog.close();
      return;
    }
    const close = element("button", { type: "button", onclick: () => dialog.close() }, "Close");
    const header = element("header", {}, element("h2", { id: "case-title" }, id), close);
    dialog.replaceChildren(element("div", {}, header, content(id, on)));
    if (!dialog.open) dialog.showModal();
    const chosen = byId(`check-${check}`);
    chosen?.classList.add("chosen");
    chosen?.focus();
  });
}
