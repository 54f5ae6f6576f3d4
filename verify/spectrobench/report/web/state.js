// What the reader has chosen. It lives in the URL alone, so a view can be shared and Back works.

import { casesOf, isWrong } from "report/data.js";

export const VERDICTS = {
  failed: isWrong,
  "known issues": (row) => row.status === "known",
  passed: (row) => row.status === "pass",
  "not measured": (row) => ["skipped", "unsupported"].includes(row.status),
};

export const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function address(changes) {
  const entries = Object.entries({ ...state(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address(changes));
  dispatchEvent(new Event("popstate"));
}

// Calls `draw` now, and whenever one of these keys has changed.
export function follow(keys, draw) {
  let last;
  function update() {
    const now = JSON.stringify(keys.map((key) => state()[key]));
    if (now !== last) draw(state());
    last = now;
  }
  addEventListener("popstate", update);
  update();
}

export const followFilters = (draw) => follow(["filter", "verdict", "machine"], draw);

export const isOn = (machines, chosen) => !chosen || machines === chosen || machines.split(", ").includes(chosen);

export function selected(rows) {
  const { filter = "", verdict, machine } = state();
  const words = filter.toLowerCase().split(/\s+/);
  const hasVerdict = Object.hasOwn(VERDICTS, verdict) ? VERDICTS[verdict] : () => true;
  const matches = (row) => hasVerdict(row) && words.every((word) => row.id.toLowerCase().includes(word));
  return rows.filter((row) => isOn(row.machine, machine) && casesOf(row).some(matches));
}
