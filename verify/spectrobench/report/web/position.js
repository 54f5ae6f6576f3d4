// The links to the sections, and the reader's place on the page. The URL holds that place, so that it can be shared.

import { address, navigate, remember, state } from "report/state.js";
import { asvLink, byId } from "report/widgets.js";

const PAUSE = 100; // milliseconds after scrolling. Browsers limit how often the URL may change

// `at` names a section, and `part` how much of it has scrolled past. That holds on a screen of another size too.
function rememberPlace() {
  const sections = [...document.querySelectorAll("main > section")];
  const section = sections.findLast((each) => each.getBoundingClientRect().top <= 0);
  if (!section) return remember({ at: "", part: "" });
  const { top, height } = section.getBoundingClientRect();
  remember({ at: section.id, part: (-top / height).toFixed(4) });
}

export function position() {
  let placed; // the last position that the page itself has scrolled to
  let pause;

  function goToPlace() {
    const { at, part } = state();
    const section = byId(at);
    if (!section) return;
    section.querySelector("h2")?.focus({ preventScroll: true });
    const { top, height } = section.getBoundingClientRect();
    if (part) scrollBy(0, top + Number(part) * height);
    else (section.querySelector("h2") ?? section).scrollIntoView();
    placed = scrollY;
  }

  const site = asvLink("index.html", "asv's site");
  if (site) document.querySelector("nav").append(site);
  for (const link of document.querySelectorAll("[data-section]")) {
    link.href = address({ at: link.dataset.section, part: "" });
    link.onclick = (event) => {
      event.preventDefault();
      navigate({ at: link.dataset.section, part: "" });
      goToPlace();
    };
  }
  addEventListener("scroll", () => {
    clearTimeout(pause);
    if (scrollY !== placed) pause = setTimeout(rememberPlace, PAUSE);
  });
  addEventListener("hashchange", goToPlace);
  addEventListener("load", goToPlace); // the pictures have their heights by then
  goToPlace();
}
