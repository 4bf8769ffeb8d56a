"use strict";
// Draws the flame graph. A program's text only ever goes into textContent and title.
(() => {
  const byId = (id) => document.getElementById(id);
  const [graph, status, choice, search] = ["flame", "flame-status", "flame-choice", "flame-search"].map(byId);
  if (!graph) return;
  // A graph's nodes are [parent, name, value], each after its parent. The first is the root.
  const { names, graphs } = JSON.parse(byId("flame-data").textContent);
  const ROW_PIXELS = 22;
  const NARROWEST = 0.002;
  let root, focus, inBytes;

  function amount(value) {
    if (!inBytes) return value.toLocaleString("en");
    const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
    return power ? `${(value / 1024 ** power).toFixed(2)} ${"KMGT"[power - 1]}iB` : `${value} B`;
  }

  const share = (value) => `${amount(value)} (${((100 * value) / root.value).toFixed(1)}%)`;
  const matches = (node) => search.value !== "" && node.name.toLowerCase().includes(search.value.toLowerCase());
  const matched = (node) => (matches(node) ? node.value : node.children.reduce((sum, each) => sum + matched(each), 0));
  const hue = (name) => 5 + ([...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) >>> 0, 0) % 45);

  function box(node, left, width, isAbove) {
    const button = document.createElement("button");
    button.textContent = width > 0.025 ? node.name : "";
    button.title = `${node.name}: ${share(node.value)}`;
    button.className = matches(node) ? "match" : isAbove ? "above" : "";
    Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${node.depth * ROW_PIXELS}px` });
    button.style.setProperty("--hue", hue(node.name));
    button.onclick = () => draw(node)?.focus({ preventScroll: true });
    button.onmouseenter = () => (status.textContent = button.title);
    return button;
  }

  // Zooms to a node, and returns its button.
  function draw(node) {
    focus = node;
    const boxes = document.createDocumentFragment();
    for (let caller = node.parent; caller; caller = caller.parent) boxes.prepend(box(caller, 0, 1, true));
    let deepest = node.depth;
    (function layOut(each, left) {
      if (each.value / node.value < NARROWEST) return;
      boxes.append(box(each, left / node.value, each.value / node.value, false));
      deepest = Math.max(deepest, each.depth);
      for (const child of each.children) {
        layOut(child, left);
        left += child.value;
      }
    })(node, 0);
    graph.replaceChildren(boxes);
    graph.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
    status.textContent = search.value ? `Matches: ${share(matched(root))}` : "Click a frame to zoom, or one above it to go back.";
    return graph.children[node.depth];
  }

  function load() {
    const chosen = graphs[choice.selectedIndex];
    const nodes = [];
    for (const [parentIndex, name, value] of chosen.nodes) {
      const parent = nodes[parentIndex];
      nodes.push({ name: names[name], value, parent, depth: parent ? parent.depth + 1 : 0, children: [] });
      parent?.children.push(nodes.at(-1));
    }
    nodes.forEach((node) => node.children.sort((one, other) => other.value - one.value));
    [root, inBytes] = [nodes[0], chosen.in_bytes];
    draw(root);
  }

  choice.onchange = load;
  search.oninput = () => draw(focus);
  load();
})();
