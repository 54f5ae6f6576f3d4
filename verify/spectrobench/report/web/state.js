// What the reader has chosen. It is kept only in the URL, so that a link shows the same view and Back works.

import { blocksTheRelease, casesOf, isSlower, isWrong, machinesIn } from "report/data.js";

export const VERDICT_FILTERS = {
  failed: (row) => isWrong(row) || blocksTheRelease(row),
  slower: isSlower,
  "known issues": (row) => row.status === "known",
  passed: (row) => row.status === "pass",
  "not measured": (row) => ["skipped", "unsupported"].includes(row.status),
};

export const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// Returns the URL of the present view with these changes. An empty value removes its key.
export function address(changes) {
  const entries = Object.entries({ ...state(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

// Puts a change in the URL that is on the screen already.
export const remember = (changes) => history.replaceState(null, "", address(changes));

export function navigate(changes, { replace = false } = {}) {
  if (replace) remember(changes);
  else history.pushState(null, "", address(changes));
  dispatchEvent(new Event("popstate"));
}

// Calls `draw` with the state now, and again whenever one of these keys has changed.
export function watch(keys, draw) {
  let previous;
  function update() {
    const current = JSON.stringify(keys.map((key) => state()[key]));
    if (current !== previous) draw(state());
    previous = current;
  }
  addEventListener("popstate", update);
  update();
}

export const watchFilters = (draw) => watch(["filter", "verdict", "machine"], draw);

// Tells whether a label names the chosen machine. Every label does if none is chosen.
export const namesMachine = (label, chosen) => !chosen || label === chosen || machinesIn(label).includes(chosen);

// Returns the rows that match the filters.
export function selected(rows) {
  const { filter = "", verdict, machine } = state();
  const words = filter.toLowerCase().split(/\s+/);
  const hasVerdict = Object.hasOwn(VERDICT_FILTERS, verdict) ? VERDICT_FILTERS[verdict] : () => true;
  const matches = (row) => hasVerdict(row) && words.every((word) => row.id.toLowerCase().includes(word));
  return rows.filter((row) => namesMachine(row.machine, machine) && casesOf(row).some(matches));
}
