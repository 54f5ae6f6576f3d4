// Small parts of the page. Users' text enters it as text nodes, or inside drawings that were escaped when made.

import { data } from "report/data.js";
import { address, go } from "report/state.js";

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const section = (id) => document.getElementById(id);
export const mark = (kind, text, title = "") => element("span", { className: `mark ${kind}`, title }, text);
export const drawing = (place) => element("div", { className: "charts", innerHTML: section(`drawing-${place}`).text });

const SIGNS = { pass: "✓", fail: "✕", error: "✕", known: "!" };
export const verdict = (status) => mark(status in SIGNS ? status : "none", `${SIGNS[status] ?? "–"} ${status}`);

export function caseLink(row, text = row.id) {
  const changes = { case: row.id, on: row.run ?? row.machine };
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  }
  return element("a", { href: address(changes), onclick }, text);
}

// asv's pages fetch their data, which a browser refuses to a file.
export const asvLink = (href, text) =>
  data.hasSite &&
  location.protocol.startsWith("http") &&
  href?.startsWith("index.html") &&
  element("a", { href }, text);

export function copyButton(command) {
  const label = "Copy the rerun command";
  const button = element(
    "button",
    { type: "button", ariaLive: "polite", onblur: () => button.replaceChildren(label) },
    label,
  );
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      prompt("Copy this:", command); // a page that is served without TLS has no clipboard
    }
  };
  return button;
}

export const picture = (row) =>
  row?.picture && element("img", { className: "picture", src: row.picture, alt: "Expected, found and error" });

export function chain(row) {
  const params = Object.entries(row.params).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const lines = row.chain.length ? row.chain : [`${row.transform}: {${params.join(", ")}}`];
  return element(
    "ol",
    { className: "chain" },
    lines.map((line) => element("li", {}, element("code", {}, line))),
  );
}
