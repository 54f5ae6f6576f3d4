// The top of the page: its links, the answer, and the filters below that.

import { cases, casesWithId, data, machinesIn } from "report/data.js";
import { address, namesMachine, navigate, selected, VERDICT_FILTERS, watch, watchFilters } from "report/state.js";
import { ago } from "report/units.js";
import { asvLink, byId, caseLink, copyButton, element, picture } from "report/widgets.js";

// The answer is in the page already. This adds the age of each run, and a picture and buttons to each failure.
export function answer() {
  for (const time of document.querySelectorAll("time")) time.append(` (${ago(time.dateTime)})`);
  for (const node of document.querySelectorAll("[data-case]")) {
    const { case: id, run, rerun } = node.dataset;
    const image = picture(casesWithId(id).find((row) => row.run === run));
    if (image) node.append(image);
    node.append(element("div", { className: "controls" }, copyButton(rerun), caseLink({ id, run }, "Open this case")));
  }
  watch(["machine"], ({ machine }) => {
    for (const node of document.querySelectorAll("[data-machine]")) {
      node.hidden = !namesMachine(node.dataset.machine, machine);
    }
  });
}

export function navigation() {
  const site = asvLink("index.html", "asv's site");
  if (site) document.querySelector("nav").append(site);
  const show = (id) => byId(id)?.querySelector("h2")?.focus();
  for (const link of document.querySelectorAll("[data-section]")) {
    link.href = address({ at: link.dataset.section });
    link.onclick = (event) => {
      event.preventDefault();
      navigate({ at: link.dataset.section });
      show(link.dataset.section); // even if the URL named this section already
    };
  }
  watch(["at"], ({ at }) => show(at));
}

export function filters() {
  const form = byId("filters");
  const { filter, verdict, machine } = form.elements;
  const machines = new Set([...data.runs, ...data.gates].flatMap((each) => machinesIn(each.machine)));
  verdict.append(new Option("any", ""), ...Object.keys(VERDICT_FILTERS).map((name) => new Option(name, name)));
  machine.append(new Option("all", ""), ...[...machines].map((name) => new Option(name, name)));
  filter.placeholder = data.example_filter;
  let urlAfterTyping;
  form.oninput = ({ target }) => {
    // Keys that are typed in a row make one entry in the browser's history, so that Back undoes them all.
    const isStillTyping = target === filter && location.hash === urlAfterTyping;
    navigate({ [target.name]: target.value }, { replace: isStillTyping });
    urlAfterTyping = target === filter ? location.hash : undefined;
  };
  form.onsubmit = (event) => event.preventDefault();
  watchFilters((state) => {
    for (const field of [filter, verdict, machine]) field.value = state[field.name] ?? "";
    form.querySelector("output").value = cases.length > 0 ? `${selected(cases).length} of ${cases.length} cases` : "";
  });
}
