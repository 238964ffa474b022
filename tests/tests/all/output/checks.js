// @ts-check
// Measurements that the tests take in the browser. Each check returns the faults that it finds.

/**
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function select(selector) {
  return Array.from(document.querySelectorAll(selector));
}

/**
 * Scrolls to an element, and gives the point in its middle.
 * @param {string} selector
 * @returns {number[]}
 */
function middleOf(selector) {
  const [element] = select(selector);
  element.scrollIntoView({ block: "center" });
  const { x, y, width, height } = element.getClientRects()[0];
  return [x + width / 2, y + height / 2];
}

/**
 * Unfolds everything, and looks for what is off the screen, hidden, squeezed or out of line.
 * @returns {string[]}
 */
function layoutFaults() {
  for (const details of select("details")) details.setAttribute("open", "");
  /** @type {string[]} */
  const faults = [];
  /** @type {(fault: string, element: Element) => void} */
  const report = (fault, element) => void faults.push(`${fault}: ${element.outerHTML.slice(0, 120)}`);

  // Only the navigation and the timeline's numbers may scroll sideways.
  for (const box of select("html, section, .card, .flame, :not(.numbers) > .scroll")) {
    if (box.scrollWidth > box.clientWidth + 1) report("too wide", box);
  }
  for (const cell of select(".badge, abbr, .node > .number, .change > .number, .part > .number, .gist")) {
    const { width, right } = cell.getBoundingClientRect();
    if (cell.textContent && (width === 0 || right > innerWidth)) report("not in sight", cell);
  }
  for (const source of select(".source")) {
    if (source.textContent && source.offsetWidth < 250) report("squeezed", source);
  }

  for (const name of select(".node > .name")) {
    const text = document.createRange();
    text.selectNodeContents(name);
    if (text.getClientRects().length > 1) report("broken", name);

    const parent = name.closest("summary")?.parentElement?.parentElement ?? name.closest("details");
    const outer = parent?.querySelector(":scope > summary.node > .name");
    if (outer && name.getBoundingClientRect().left <= outer.getBoundingClientRect().left) report("not indented", name);
  }
  return faults;
}

/**
 * Zooms to each frame in turn. At each zoom, the frame must fill the graph, and all frames must lie
 * right under their callers and beside their siblings.
 * @returns {string[]}
 */
function zoomFaults() {
  const [graph] = select("#flame0 .flame");
  const frames = select("#flame0 .flame label");
  const height = document.body.offsetHeight;

  const faults = [];
  for (const zoomed of frames) {
    /** @type {HTMLInputElement} */ (zoomed.firstElementChild).checked = true;
    if (Math.abs(zoomed.offsetWidth - graph.clientWidth) > 1) faults.push(`${zoomed.title} is not full`);
    if (document.body.offsetHeight !== height) faults.push(`${zoomed.title} moves the page`);

    /** @type {Map<Element, number>} */
    const taken = new Map();
    for (const frame of frames.slice(1)) {
      const caller = /** @type {Element} */ (frame.parentElement?.parentElement?.firstElementChild);
      const [own, above] = [frame.getBoundingClientRect(), caller.getBoundingClientRect()];
      if (own.width === 0) continue;

      const isUnder = Math.abs(own.top - above.bottom) < 0.5 && own.right < above.right + 0.5;
      if (!isUnder || own.left < (taken.get(caller) ?? above.left) - 0.5) faults.push(`${frame.title} at ${zoomed.title}`);
      taken.set(caller, own.right);
    }
  }
  return faults;
}

/**
 * The width of each frame, in percent of the graph's.
 * @returns {number[]}
 */
function frameWidths() {
  const [graph] = select("#flame0 .flame");
  return select("#flame0 label").map((frame) => Math.round((100 * frame.offsetWidth) / graph.clientWidth));
}
