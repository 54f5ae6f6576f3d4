// The top of the page: the answer, and the filters below that.

import { cases, casesWithId, data, gatedCases, machinesIn } from "report/data.js";
import { namesMachine, navigate, selected, state, VERDICT_FILTERS, watch, watchFilters } from "report/state.js";
import { ago } from "report/units.js";
import { byId, caseLink, copyButton, picture } from "report/widgets.js";

const TITLES = { failed: "failed, or blocks the release" };

// The answer is in the page already. This adds the age of each run, and a picture and buttons to each failure.
export function answer() {
  for (const time of document.querySelectorAll("time")) time.append(` (${ago(time.dateTime)})`);
  for (const node of document.querySelectorAll("[data-case]")) {
    const { case: id, run, machine } = node.dataset;
    const controls = node.querySelector(".controls");
    controls.append(...[copyButton(node.querySelector(".command")?.textContent)].filter(Boolean));
    controls.append(caseLink({ id, run }, "Open this case"));
    const rows = [...casesWithId(id), ...gatedCases].filter((row) => row.id === id && row.picture);
    const image = picture(rows.find((row) => row.run === run) ?? rows.find((row) => row.machine === machine));
    if (image && node.matches(".failure")) controls.after(image);
  }
  watch(["machine"], ({ machine }) => {
    for (const node of document.querySelectorAll("[data-machine]")) {
      node.hidden = !namesMachine(node.dataset.machine, machine);
    }
  });
}

export function filters() {
  const form = byId("filters");
  const { filter, verdict, machine } = form.elements;
  const machines = new Set([...data.runs, ...data.gates].flatMap((each) => machinesIn(each.machine)));
  verdict.append(
    new Option("any", ""),
    ...Object.keys(VERDICT_FILTERS).map((name) => new Option(TITLES[name] ?? name, name)),
  );
  machine.append(new Option("all", ""), ...[...machines].map((name) => new Option(name, name)));
  filter.placeholder = data.example_filter;
  const choices = () => JSON.stringify(["filter", "verdict", "machine", "case"].map((key) => state()[key]));
  let afterTyping;
  form.oninput = ({ target }) => {
    // Keys that are typed in a row make one entry in the browser's history, so that Back undoes them all.
    const isStillTyping = target === filter && choices() === afterTyping;
    navigate({ [target.name]: target.value }, { replace: isStillTyping });
    afterTyping = target === filter ? choices() : undefined;
  };
  form.onsubmit = (event) => event.preventDefault();
  watchFilters((chosen) => {
    for (const field of [filter, verdict, machine]) field.value = chosen[field.name] ?? "";
    form.querySelector("output").value = cases.length > 0 ? `${selected(cases).length} of ${cases.length} cases` : "";
  });
}
