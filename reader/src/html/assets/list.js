// Filters, searches and pages a list. Only one page is laid out, which keeps thousands of items quick.
function setUpList(list) {
  // The style sheet has this number too, for the time until this script runs.
  const PAGE_ITEMS = 50;
  const EVERYTHING = { group: "", text: "", only: null, owner: "", page: 0 };
  const ENTITIES = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&amp;": "&" };
  const items = [...list.querySelector(".items").children];
  const [search, count, opener] = ["input", ".count", ".unfold"].map((selector) => list.querySelector(selector));
  const groupButtons = list.querySelectorAll("button[data-group]");
  const stepButtons = list.querySelectorAll("button[data-step]");
  const texts = new Map();
  let shown = [];

  // A late item's body is markup that the page's template has escaped and the browser has left unparsed.
  const unparsedBody = (item) => item.querySelector("noscript");

  function textOf(item) {
    if (!texts.has(item)) {
      const markup = unparsedBody(item)?.textContent;
      const plain = markup?.replace(/<[^>]*>|&\w+;/g, (token) => ENTITIES[token] ?? "");
      texts.set(item, (markup ? item.firstElementChild.textContent + plain : item.textContent).toLowerCase());
    }
    return texts.get(item);
  }

  function show(item) {
    const unparsed = unparsedBody(item);
    if (unparsed) unparsed.outerHTML = unparsed.textContent;
    item.classList.add("shown");
  }

  function matching({ group, text, only }) {
    const words = text.toLowerCase().split(" ").filter(Boolean);
    const ids = only && new Set(only.split(" "));
    return items.filter((item) => {
      if (group && !item.dataset.groups.split(" ").includes(group)) return false;
      return (!ids || ids.has(item.id)) && words.every((word) => textOf(item).includes(word));
    });
  }

  const isAllOpen = () => shown.length > 0 && shown.every((item) => item.open);
  const labelOpener = () => (opener.textContent = isAllOpen() ? "Close all" : "Open all");

  function draw() {
    const { group, text, only, owner, page } = view.state;
    const matches = matching(view.state);
    const first = page * PAGE_ITEMS;
    shown.forEach((item) => item.classList.remove("shown"));
    shown = matches.slice(first, first + PAGE_ITEMS);
    shown.forEach(show);
    list.classList.add("ready");
    list.classList.toggle("paged", matches.length > PAGE_ITEMS);
    search.value = text;
    groupButtons.forEach((button) => button.setAttribute("aria-pressed", !only && button.dataset.group === group));
    for (const button of stepButtons) {
      button.disabled = button.dataset.step < 0 ? page === 0 : first + PAGE_ITEMS >= matches.length;
    }
    const range = matches.length > PAGE_ITEMS ? `${grouped(first + 1)} to ${grouped(first + shown.length)} of ` : "";
    const filter = only ? `, for ${owner}` : "";
    const whole = matches.length < items.length ? ` matching, out of ${grouped(items.length)}${filter}` : " in all";
    count.textContent = `${range}${grouped(matches.length)}${whole}`;
    labelOpener();
  }

  function reveal(item) {
    if (!items.includes(item)) return;
    const state = matching(view.state).includes(item) ? view.state : EVERYTHING;
    change(view, { ...state, page: Math.floor(matching(state).indexOf(item) / PAGE_ITEMS) });
  }

  function follow(link) {
    if (link.dataset.group || link.dataset.only) change(view, { ...EVERYTHING, ...link.dataset });
  }

  const view = { state: EVERYTHING, draw, reveal, follow };
  views.set(list.closest("section").id, view);
  search.oninput = () => change(view, { text: search.value, page: 0 });
  for (const button of groupButtons) {
    const { group } = button.dataset;
    button.onclick = () => change(view, group ? { group, only: null, page: 0 } : EVERYTHING);
  }
  for (const button of stepButtons) {
    button.onclick = () => {
      change(view, { page: view.state.page + Number(button.dataset.step) });
      const isBelow = shown[0].compareDocumentPosition(button) & Node.DOCUMENT_POSITION_FOLLOWING;
      if (isBelow || button.disabled) shown[0].firstElementChild.focus();
    };
  }
  opener.onclick = () => {
    const open = !isAllOpen();
    shown.forEach((item) => (item.open = open));
  };
  list.addEventListener("toggle", labelOpener, true);
}

for (const list of document.querySelectorAll(".list")) {
  // A list of one has no controls.
  if (list.querySelector("input")) setUpList(list);
}

