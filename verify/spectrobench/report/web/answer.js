// The top of the page, and the filters below it.

import { cases, casesWith, data, present } from "report/data.js";
import { address, follow, followFilters, go, isOn, selected, VERDICTS } from "report/state.js";
import { ago } from "report/units.js";
import { asvLink, caseLink, copyButton, element, picture, section } from "report/widgets.js";

export function answer() {
  for (const time of document.querySelectorAll("time")) time.append(` (${ago(time.dateTime)})`);
  for (const node of document.querySelectorAll("[data-case]")) {
    const { case: id, run, rerun } = node.dataset;
    const row = casesWith(id).find((each) => each.run === run);
    const controls = element(
      "div",
      { className: "controls" },
      !!rerun && copyButton(rerun),
      caseLink({ id, run }, "Open this case"),
    );
    node.append(picture(row) || "", controls);
  }
  follow(["machine"], ({ machine }) => {
    for (const node of document.querySelectorAll("[data-machine]")) node.hidden = !isOn(node.dataset.machine, machine);
  });
}

export function navigation() {
  document.querySelector("nav").append(asvLink("index.html", "asv's site") || "");
  const show = (id) => section(id)?.querySelector("h2")?.focus();
  for (const link of document.querySelectorAll("[data-section]")) {
    link.href = address({ at: link.dataset.section });
    link.onclick = (event) => {
      event.preventDefault();
      go({ at: link.dataset.section });
      show(link.dataset.section);
    };
  }
  follow(["at"], ({ at }) => show(at));
}

export function filters() {
  const form = section("filters");
  const { filter, verdict, machine } = form.elements;
  const machines = new Set([...data.runs, ...data.gates].flatMap((each) => each.machine.split(", ")));
  verdict.append(new Option("any", ""), ...Object.keys(VERDICTS).map((name) => new Option(name, name)));
  machine.append(new Option("all", ""), ...[...machines].map((name) => new Option(name, name)));
  const parts = (present[0] ?? data.gates[0]?.cases[0])?.id.split("/") ?? [];
  filter.placeholder = [parts[0], parts[2]].join(" ").trim();
  let typed; // one step of Back undoes all that was typed in a row
  form.oninput = ({ target }) => {
    go({ [target.name]: target.value }, { replace: target === filter && typed === location.hash });
    typed = target === filter ? location.hash : undefined;
  };
  form.onsubmit = (event) => event.preventDefault();
  followFilters((state) => {
    for (const field of [filter, verdict, machine]) field.value = state[field.name] ?? "";
    form.querySelector("output").value = cases.length ? `${selected(cases).length} of ${cases.length} cases` : "";
  });
}
