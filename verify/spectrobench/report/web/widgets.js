// Small parts of the page. The user's text enters it only as text nodes, or inside drawings that svg.py has escaped.

import { data } from "report/data.js";
import { address, navigate } from "report/state.js";

// Makes an element. Children may come in lists, and those that are null or undefined are left out.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

export const byId = (id) => document.getElementById(id);
export const mark = (kind, text, title = "") => element("span", { className: `mark ${kind}`, title }, text);
export const drawing = (index) => element("div", { className: "charts", innerHTML: byId(`drawing-${index}`).text });

export const FAULT_SIGNS = { fail: "✕", error: "✕", known: "!" };
const SIGNS = { pass: "✓", ...FAULT_SIGNS };

export function statusMark(status) {
  return status in SIGNS ? mark(status, `${SIGNS[status]} ${status}`) : mark("none", `– ${status}`);
}

export function caseLink(row, text = row.id) {
  const changes = { case: row.id, on: row.run ?? row.machine };
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // the browser opens a new tab or window
    event.preventDefault();
    navigate(changes);
  }
  return element("a", { href: address(changes), onclick }, text);
}

// Links to one of asv's pages, if a server serves them. They fetch their data, which a browser refuses to a local file.
export function asvLink(href, text) {
  const isServed = data.has_site && location.protocol.startsWith("http");
  return isServed && href?.startsWith("index.html") ? element("a", { href }, text) : null;
}

export function copyButton(command) {
  if (!command) return null;
  const label = "Copy the rerun command";
  const button = element("button", { type: "button", ariaLive: "polite" }, label);
  button.onblur = () => button.replaceChildren(label);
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

export function picture(row) {
  if (!row?.picture) return null;
  return element("img", { className: "picture", src: row.picture, alt: "Expected, found and error" });
}

// Lists the stages that a case computes. An older record has only the transform's name and parameters.
export function chain(row) {
  const params = Object.entries(row.params).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const lines = row.chain.length > 0 ? row.chain : [`${row.transform}: {${params.join(", ")}}`];
  const items = lines.map((line) => element("li", {}, element("code", {}, line)));
  return element("ol", { className: "chain" }, items);
}
