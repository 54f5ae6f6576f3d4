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

// Marks a row whose machine has not run the newest commit.
export const behindMark = (behind) => (behind ? mark("known", `◐ ${behind}`) : null);

// Makes the heading of a chart or a ranking, which names its machine if there are several.
export function titleOf(row) {
  const where = data.runs.length > 1 ? ` on ${row.run} ` : " ";
  return element("h3", {}, row.title, where, behindMark(row.behind));
}

// Links to a case's dialog, and there to one check if that is given.
export function caseLink(row, text = row.id, check = "") {
  const changes = { case: row.id, on: row.run ?? row.machine, check };
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // the browser opens a new tab or window
    event.preventDefault();
    navigate(changes);
  }
  const link = element("a", { href: address(changes), onclick }, text);
  link.onpointerdown = link.onfocus = () => link.setAttribute("href", address(changes)); // the view may have changed
  return link;
}

// Links to one of asv's pages, if a server serves them. They fetch their data, which a browser refuses to a local file.
export function asvLink(href, text) {
  const isServed = data.has_site && location.protocol.startsWith("http");
  return isServed && href?.startsWith("index.html") ? element("a", { href }, text) : null;
}

export function copyButton(command) {
  if (!command) return null;
  const label = "Copy the command";
  const button = element("button", { type: "button", className: "copy", ariaLive: "polite" }, label);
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

export function failureBox(row) {
  if (!row.failure) return null;
  return element("div", { className: "failure" }, element("pre", {}, row.failure), picture(row));
}

// Lists the stages that a case computes. An older record has only the transform's name and parameters.
export function chain(row) {
  const params = Object.entries(row.params).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const lines = row.chain.length > 0 ? row.chain : [`${row.transform}: {${params.join(", ")}}`];
  const items = lines.map((line) => element("li", {}, element("code", {}, line)));
  return element("ol", { className: "chain" }, items);
}
