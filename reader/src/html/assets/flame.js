// Draws the flame graph. It is one stop for the Tab key, within which the arrow keys move.
function setUpFlame(canvas) {
  // A graph's nodes are [parent, function, values], each after its parent. The first is the root.
  const { functions, graphs } = JSON.parse(byId("flame-data").textContent);
  const parts = ["process", "search", "reset", "caption", "matches", "status"];
  const [processChoice, search, reset, caption, matchCount, status] = parts.map((part) => byId(`flame-${part}`));
  const regionButtons = document.querySelectorAll("#stacks button[data-region]");
  const measureButtons = [...document.querySelectorAll("#stacks button[data-measure]")];
  // The least share of the zoom that is drawn. Far below the zoom it is more, or slivers would fill screens.
  const narrowest = (rowsBelow) => (rowsBelow > 20 ? 0.05 : 0.002);
  // The drawn frames, as rows from the root down, and the one that has the tab stop.
  let rows, current, amount;

  const hue = (name) => [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) >>> 0, 0) % 45;
  const offers = (graph, measure) => graph.captions[measure] !== null && graph.nodes[0][2][measure] > 0;
  const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;
  const describe = (node) =>
    `${node.name}${node.file && ` (${node.file})`}: ${amount(node.value)}, ${percent(node.value, rows[0][0].value)}`;

  // The wanted graph and measure, or the nearest that there are.
  function choose({ process, region, measure }) {
    const own = graphs.filter((graph) => graph.process === process);
    const graph = own.find((each) => each.region === region) ?? own[0] ?? graphs[0];
    return [graph, offers(graph, measure) ? measure : graph.captions.findIndex((_, each) => offers(graph, each))];
  }

  function grow(graph, measure) {
    const nodes = [];
    for (const [parentIndex, functionIndex, values] of graph.nodes) {
      const [name, file, isInterpreted] = functions[functionIndex];
      const parent = nodes[parentIndex];
      const depth = parent ? parent.depth + 1 : 0;
      nodes.push({ index: nodes.length, name, file, isInterpreted, value: values[measure], parent, depth, children: [] });
      if (values[measure] > 0) parent?.children.push(nodes.at(-1));
    }
    nodes.forEach((node) => node.children.sort((one, other) => other.value - one.value));
    return nodes;
  }

  function place(node, left, width, className) {
    const button = (node.button = document.createElement("button"));
    (rows[node.depth] ??= []).push(node);
    button.textContent = width > 0.15 ? `${node.name} · ${amount(node.value)}` : width > 0.025 ? node.name : "";
    button.className = className;
    button.tabIndex = -1;
    button.setAttribute("aria-label", describe(node));
    Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    button.style.setProperty("--depth", node.depth);
    button.style.setProperty("--hue", hue(node.name) + (node.isInterpreted ? 120 : 5));
    button.onclick = () => zoomTo(node.index);
    button.onfocus = () => select(node);
    button.onmouseenter = () => (status.textContent = describe(node));
    button.onmouseleave = () => (status.textContent = describe(current));
  }

  function select(node) {
    if (current) current.button.tabIndex = -1;
    current = node;
    node.button.tabIndex = 0;
    status.textContent = describe(node);
  }

  function zoomTo(zoom) {
    change(view, { zoom });
    current.button.focus();
  }

  function drawControls(graph, measure) {
    processChoice.value = graph.process;
    search.value = view.state.text;
    reset.disabled = view.state.zoom === 0;
    caption.textContent = graph.captions[measure];
    for (const button of regionButtons) {
      const { region } = button.dataset;
      button.setAttribute("aria-pressed", region === graph.region);
      button.disabled = !graphs.some((each) => each.process === graph.process && each.region === region);
    }
    measureButtons.forEach((button, index) => {
      button.setAttribute("aria-pressed", index === measure);
      button.disabled = !offers(graph, index);
    });
  }

  function draw() {
    const [graph, measure] = choose(view.state);
    const nodes = grow(graph, measure);
    const top = nodes[view.state.zoom] ?? nodes[0];
    const text = view.state.text.toLowerCase();
    const matches = (node) => text !== "" && node.name.toLowerCase().includes(text);
    const matched = (node) => (matches(node) ? node.value : node.children.reduce((sum, each) => sum + matched(each), 0));
    amount = "bytes" in measureButtons[measure].dataset ? bytes : grouped;
    drawControls(graph, measure);
    rows = [];
    (function placeCallers(node) {
      if (!node) return;
      placeCallers(node.parent);
      place(node, 0, 1, "above");
    })(top.parent);
    (function placeCallees(node, left) {
      if (node.value / top.value < narrowest(node.depth - top.depth)) return;
      place(node, left / top.value, node.value / top.value, matches(node) ? "match" : "");
      for (const child of node.children) {
        placeCallees(child, left);
        left += child.value;
      }
    })(top, 0);
    canvas.replaceChildren(...rows.flat().map((node) => node.button));
    canvas.style.setProperty("--rows", rows.length);
    select(top);
    const found = matched(top);
    const share = `Matches: ${amount(found)}, ${percent(found, top.value)} of ${top.name}`;
    matchCount.textContent = !text ? "" : found ? share : `No match in ${top.name}`;
  }

  const show = (changes) => change(view, { ...changes, zoom: 0 });
  const follow = ({ dataset }) => dataset.region && show({ ...dataset, measure: 0 });
  const [{ process, region }] = graphs;
  const view = { state: { process, region, measure: 0, zoom: 0, text: "" }, draw, follow };
  views.set("stacks", view);
  processChoice.onchange = () => show({ process: processChoice.value });
  regionButtons.forEach((button) => (button.onclick = () => show({ region: button.dataset.region })));
  measureButtons.forEach((button, measure) => (button.onclick = () => show({ measure })));
  search.oninput = () => change(view, { text: search.value });
  reset.onclick = () => zoomTo(0);
  canvas.onkeydown = (event) => {
    const row = rows[current.depth];
    const moves = {
      ArrowLeft: row[row.indexOf(current) - 1],
      ArrowRight: row[row.indexOf(current) + 1],
      ArrowUp: current.parent,
      ArrowDown: current.children.find((child) => child.button),
    };
    if (event.key === "Escape") zoomTo(0);
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    moves[event.key]?.button.focus();
  };
}

if (byId("flame")) setUpFlame(byId("flame"));
