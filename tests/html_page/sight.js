// What a reader can see of the page. `visitor.rs` puts this into each document; it changes nothing there.
window.sight = {
  all: (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility()),

  find(selector, text) {
    const found = sight.all(selector).find((element) => element.textContent.includes(text));
    if (!found) throw new Error(`no ${selector} with "${text}" can be seen`);
    return found;
  },

  texts: (selector) => sight.all(selector).map((each) => (each.innerText ?? each.textContent).replace(/\s+/g, " ").trim()),

  // The point on an element's first line at this share of its width, if nothing covers it and it is on the screen.
  point(element, share = 0.5) {
    const { left, top, width, height } = element.getClientRects()[0];
    const [x, y] = [left + share * width, top + Math.min(height / 2, 20)];
    return element.contains(document.elementFromPoint(x, y)) ? { x, y } : null;
  },

  // What reaches past the screen's sides, or scrolls sideways.
  cutOff() {
    const isOutside = ({ left, right }) => left < -0.5 || right > document.documentElement.clientWidth + 0.5;
    const scrolls = (each) => each.scrollWidth > each.clientWidth && /auto|scroll/.test(getComputedStyle(each).overflowX);
    const cut = sight.all("body *").filter((each) => isOutside(each.getBoundingClientRect()) || scrolls(each));
    return cut.map((element) => element.outerHTML.slice(0, 120));
  },

  // The words in tables that are spread over two lines.
  brokenWords() {
    const broken = [];
    for (const table of sight.all("table")) {
      const walker = document.createTreeWalker(table, NodeFilter.SHOW_TEXT);
      while (walker.nextNode()) {
        for (const word of walker.currentNode.data.matchAll(/\w+/g)) {
          const range = new Range();
          range.setStart(walker.currentNode, word.index);
          range.setEnd(walker.currentNode, word.index + word[0].length);
          if (range.getClientRects().length > 1) broken.push(word[0]);
        }
      }
    }
    return broken;
  },
};
