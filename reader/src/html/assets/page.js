"use strict";
// Links and the browser's history. The scripts put a program's text only into textContent and attributes.
//
// A view is a section's script: it draws a plain state, and nothing else decides what it shows. The states are
// saved in the history, so Back and a reload bring back what was on the screen, with controls that agree.
const byId = (id) => document.getElementById(id);
const grouped = (number) => number.toLocaleString("en");
// By the id of their section. Each has `state` and `draw()`, and may have `follow(link)` and `reveal(element)`.
const views = new Map();

function bytes(count) {
  const power = Math.min(6, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return power ? `${(count / 1024 ** power).toFixed(2)} ${"KMGTPE"[power - 1]}iB` : `${count} B`;
}

// With an address, adds an entry to the history. `link` is the place of the link by which this entry is left.
function save({ address, link } = {}) {
  const saved = { states: Object.fromEntries([...views].map(([id, view]) => [id, view.state])), link };
  try {
    if (address) history.pushState(saved, "", address);
    else history.replaceState(saved, "");
  } catch {
    // A sandboxed frame has no history to write to, and the page works without.
  }
}

// A link's place is the id of what holds it, and its number in there.
const linksIn = (id) => [...(byId(id) ?? document).querySelectorAll("a")];

function placeOf(link) {
  const id = link.closest("[id]")?.id ?? "";
  return { id, number: linksIn(id).indexOf(link) };
}

function change(view, changes) {
  view.state = { ...view.state, ...changes };
  view.draw();
  save();
}

function unfold(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

function goTo(target) {
  views.get(target.closest("section")?.id)?.reveal?.(target);
  unfold(target);
  const start = target.querySelector(":scope > summary") ?? target;
  if (start === target) target.tabIndex = -1;
  start.focus({ preventScroll: true, focusVisible: true });
  target.scrollIntoView();
}

function restore() {
  const saved = history.state;
  for (const [id, view] of views) {
    view.state = saved?.states?.[id] ?? view.state;
    view.draw();
  }
  const target = byId(location.hash.slice(1));
  const link = saved?.link && linksIn(saved.link.id)[saved.link.number];
  if (link) {
    unfold(link);
    link.focus();
  } else if (target && saved) {
    unfold(target);
  } else if (target) {
    goTo(target);
  }
}

addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const target = link && byId(link.hash.slice(1));
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  save({ link: placeOf(link) });
  save({ address: link.hash });
  views.get(target.id)?.follow?.(link);
  goTo(target);
});
addEventListener("popstate", restore);
addEventListener("DOMContentLoaded", restore);

