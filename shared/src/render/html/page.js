// @ts-check
// Search, keys, sorting and values at a point. The script holds no data: it reads the page's
// elements, and writes only their text.
"use strict";

/**
 * @param {ParentNode} parent
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
const all = (parent, selector) => Array.from(parent.querySelectorAll(selector));

/**
 * Finds an element that the renderer always writes.
 * @param {ParentNode} parent
 * @param {string} selector
 * @returns {HTMLElement}
 */
const one = (parent, selector) => /** @type {HTMLElement} */ (parent.querySelector(selector));

/** @param {number} share */
const percent = (share) => `${share.toFixed(1)}%`;

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {number} share The frame's percent of the whole graph.
 * @property {HTMLElement} label
 * @property {HTMLInputElement} radio Checking it zooms to the frame, by CSS.
 * @property {Frame | undefined} caller
 * @property {Frame[]} callees
 */

/**
 * Reads the frames of a flame graph, each caller before its callees.
 * @param {HTMLElement} graph
 * @returns {Frame[]}
 */
function readFrames(graph) {
  /** @type {Map<Element | null, Frame>} */
  const byBox = new Map();
  for (const box of all(graph, ".flame div")) {
    const label = one(box, "label");
    const caller = byBox.get(box.parentElement);
    /** @type {Frame} */
    const frame = {
      name: label.childNodes[1]?.textContent ?? "",
      share: (parseFloat(box.style.width) * (caller?.share ?? 100)) / 100,
      label,
      radio: /** @type {HTMLInputElement} */ (one(label, "input")),
      caller,
      callees: [],
    };
    caller?.callees.push(frame);
    byBox.set(box, frame);
  }
  return [...byBox.values()];
}

/**
 * Adds up some frames and their callers. A frame under another of them is already counted.
 * @param {Frame[]} frames
 * @returns {string}
 */
function together(frames) {
  const chosen = new Set(frames);
  /** @type {(frame: Frame | undefined) => boolean} */
  const isCounted = (frame) => frame !== undefined && (chosen.has(frame) || isCounted(frame.caller));

  /** @type {Map<string, number>} */
  const callers = new Map();
  let total = 0;
  for (const { caller, share } of frames.filter((frame) => !isCounted(frame.caller))) {
    total += share;
    if (caller?.caller) callers.set(caller.name, (callers.get(caller.name) ?? 0) + share);
  }

  const largest = [...callers].sort((a, b) => b[1] - a[1]).slice(0, 6);
  const list = largest.map(([name, share]) => `${name} ${percent(share)}`).join(", ");
  const count = frames.length === 1 ? "1 frame" : `${frames.length} frames`;
  return `${percent(total)} in ${count}${list && `, called from ${list}`}`;
}

/**
 * The frame that a key leads to.
 * @param {Frame} frame
 * @param {string} key
 * @returns {Frame | undefined}
 */
function neighbour(frame, key) {
  const siblings = frame.caller?.callees ?? [frame];
  if (key === "ArrowUp") return frame.caller;
  if (key === "ArrowDown") return [...frame.callees].sort((a, b) => b.share - a.share)[0];
  return siblings[siblings.indexOf(frame) + (key === "ArrowLeft" ? -1 : 1)];
}

/** @param {HTMLElement} graph */
function setUpFlameGraph(graph) {
  const frames = readFrames(graph);
  const root = frames[0];
  const box = one(graph, ".flame");
  const search = /** @type {HTMLInputElement} */ (one(graph, "[type=search]"));
  const status = one(graph, "output");
  const chosen = () => frames.find((frame) => frame.radio.checked) ?? root;

  /** @type {(title: string, found: Frame[]) => void} */
  const highlight = (title, found) => {
    for (const label of all(box, ".found")) label.classList.remove("found");
    for (const frame of found) frame.label.classList.add("found");
    status.textContent = title && `${title}: ${found.length ? together(found) : "no frame"}`;
  };
  /** @param {string} name */
  const highlightFunction = (name) => {
    const found = frames.filter((frame) => frame !== root && frame.name === name);
    highlight(name, found);
    return found;
  };
  const update = () => {
    const text = search.value.toLowerCase();
    if (text) highlight(search.value, frames.slice(1).filter((it) => it.name.toLowerCase().includes(text)));
    else if (chosen() === root) highlight("", []);
    else highlightFunction(chosen().name);
  };

  /**
   * Scrolls the graph to a frame, and never the page.
   * @param {Frame} frame
   */
  const reveal = (frame) => {
    const top = frame.label.getBoundingClientRect().top - box.getBoundingClientRect().top;
    if (top < 0 || top > box.clientHeight - frame.label.offsetHeight) box.scrollTop += top - box.clientHeight / 2;
  };
  /** @param {Frame} frame */
  const zoom = (frame) => {
    frame.radio.checked = true;
    frame.radio.focus({ preventScroll: true });
    reveal(frame);
    update();
  };
  const reset = () => {
    search.value = "";
    zoom(root);
  };

  search.addEventListener("input", update);
  box.addEventListener("change", update);
  one(graph, "button").addEventListener("click", reset);
  graph.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      reset();
    } else if (event.target === search && event.key === "Enter") {
      // Each Enter in the box goes on to the next match.
      const found = frames.filter((frame) => frame.label.classList.contains("found"));
      zoom(found[found.indexOf(chosen()) + 1] ?? found[0] ?? root);
      search.focus({ preventScroll: true });
    } else if (event.target === chosen().radio && event.key.startsWith("Arrow") && !event.altKey) {
      event.preventDefault();
      zoom(neighbour(chosen(), event.key) ?? chosen());
    }
  });

  for (const link of all(document, `a[href="#${graph.id}"][data-function]`)) {
    link.addEventListener("click", () => {
      reset();
      const [widest] = highlightFunction(link.dataset.function ?? "").sort((a, b) => b.share - a.share);
      reveal(widest ?? root);
    });
  }
}

/**
 * Lets the buttons of a heading sort its rows: numbers from the largest, and text from A.
 * @param {HTMLElement} list
 */
function setUpSorting(list) {
  const headings = [...one(list, ".heading").children];
  const rows = all(list, ":scope > details, :scope > tbody > tr");
  const collator = new Intl.Collator("en", { numeric: true });

  for (const [column, heading] of headings.entries()) {
    /** @param {HTMLElement} row */
    const cell = (row) => /** @type {HTMLElement} */ ((row.querySelector("summary") ?? row).children[column]);
    /** @type {(a: HTMLElement, b: HTMLElement) => number} */
    const compare = (a, b) =>
      a.dataset.key ? Number(b.dataset.key) - Number(a.dataset.key) : collator.compare(a.textContent ?? "", b.textContent ?? "");

    heading.querySelector("button")?.addEventListener("click", () => {
      const sign = heading.getAttribute("data-sorted") === "1" ? -1 : 1;
      for (const other of headings) other.removeAttribute("data-sorted");
      heading.setAttribute("data-sorted", String(sign));
      rows.sort((a, b) => sign * compare(cell(a), cell(b)));
      for (const row of rows) row.parentElement?.append(row);
    });
  }
}

/**
 * Shows, under each chart, the row of the table of numbers that the pointer or the arrow keys pick.
 * @param {HTMLElement} timeline
 */
function setUpTimeline(timeline) {
  const rows = all(timeline, "tbody tr").map((row) => [...row.children].map((cell) => cell.textContent));
  const names = all(timeline, "thead th").map((heading) => heading.firstChild?.textContent);
  const ends = rows.map(([end]) => Number(end));
  const duration = ends[ends.length - 1];
  const figures = all(timeline, "figure");
  let picked = -1;

  /** @param {number} index */
  const pick = (index) => {
    picked = Math.max(0, Math.min(index, rows.length - 1));
    const start = ends[picked - 1] ?? 0;
    timeline.style.setProperty("--at", `${(50 * (start + ends[picked])) / duration}%`);
    for (const figure of figures) {
      const columns = (figure.dataset.columns ?? "").split(" ").map(Number);
      const values = columns.map((column) => `${names[column]} ${rows[picked][column]}`);
      one(figure, "output").textContent = [`${start} to ${ends[picked]} s`, ...values].join(" · ");
    }
  };

  for (const figure of figures) {
    const plot = one(figure, ".plot");
    /** @param {PointerEvent} event */
    const point = (event) => {
      const { left, width } = plot.getBoundingClientRect();
      const time = ((event.clientX - left) / width) * duration;
      pick(ends.filter((end) => end < time).length);
    };
    plot.tabIndex = 0;
    plot.addEventListener("pointermove", point);
    plot.addEventListener("pointerdown", point);
    plot.addEventListener("keydown", (event) => {
      if (event.key === "ArrowLeft") pick(picked - 1);
      if (event.key === "ArrowRight") pick(picked + 1);
    });
  }
  pick(0);
}

document.body.classList.add("scripted");
all(document, ".graph").forEach(setUpFlameGraph);
all(document, ".sortable").forEach(setUpSorting);
all(document, "#timeline").forEach(setUpTimeline);

// A link to a function also unfolds it.
document.addEventListener("click", ({ target }) => {
  const link = target instanceof Element ? target.closest("a") : null;
  const row = document.getElementById(link?.hash.slice(1) ?? "");
  if (row instanceof HTMLDetailsElement) row.open = true;
});

// A node's description is also the tooltip of its row.
document.addEventListener("pointerover", ({ target }) => {
  const row = target instanceof Element ? target.closest(".node") : null;
  const about = row?.querySelector("button")?.popoverTargetElement;
  if (about) row?.setAttribute("title", one(about, "p").textContent ?? "");
});
