// This script keeps an open page up to date, and loads more of a log as the reader scrolls. Every page also works
// without it.

// These three constants match those in logwindow.go.
const windowLines = 400;
const windowWeight = 128 * 1024;
const spanWeight = 32;

// A step keeps at most four windows of its log in the document.
const maxLines = 4 * windowLines;
const maxWeight = 4 * windowWeight;
// No step unfolds by itself while this many steps are open.
const maxOpenSteps = 8;
// More lines are loaded when the reader is within this many pixels of an end of the loaded lines.
const loadDistance = 600;
// A reader within this many pixels of the bottom counts as being at the bottom.
const bottomTolerance = 8;

// Times in milliseconds.
const requestTimeout = 30_000;
const offlineRetryDelay = 5000;
const maxRefreshDelay = 10_000;

const main = document.querySelector("main");
// A click on a line's number changes the location, but a refresh must load the page as it was opened.
const pageURL = location.href;

// fetchDocument loads and parses a page. It throws if a later attempt may succeed. It returns null if another attempt
// would not help, as after the session has ended.
async function fetchDocument(url) {
  const response = await fetch(url, { headers: { "Ingot-Update": "1" }, signal: AbortSignal.timeout(requestTimeout) });
  if (response.status >= 500 || response.status === 429) throw new Error(response.statusText);
  if (!response.ok || response.redirected) return null;
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Merging a fresh copy of the page into the document

// foldedSteps holds the steps that the reader has folded.
const foldedSteps = new WeakSet();

// morph changes a node of the document to match a fresh node. It changes only what differs, so that the focus, the
// selection, scroll positions and typed text stay. It never changes an element that has the attribute data-keep.
function morph(current, fresh) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.data !== fresh.data) current.data = fresh.data;
    return;
  }
  if (current.hasAttribute("data-keep") || current.isEqualNode(fresh)) return;
  if (shouldUnfold(current, fresh)) current.open = true;
  morphAttributes(current, fresh);
  morphChildren(current, fresh);
}

// shouldUnfold reports whether an element is a step that has just started or failed, and that the reader has not folded.
function shouldUnfold(current, fresh) {
  if (!fresh.open || foldedSteps.has(current)) return false;
  if (main.querySelectorAll(".step[open]").length >= maxOpenSteps) return false;
  const statusIcon = (step) => step.querySelector("summary .icon");
  return !statusIcon(current).isEqualNode(statusIcon(fresh));
}

// morphAttributes copies all attributes except "open", which the reader controls.
function morphAttributes(current, fresh) {
  for (const name of new Set([...current.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === current.getAttribute(name)) continue;
    if (value === null) current.removeAttribute(name);
    else current.setAttribute(name, value);
  }
}

function morphChildren(current, fresh) {
  // cursor is the first child that has not been matched or removed yet.
  let cursor = current.firstChild;
  const removeUntil = (kept) => {
    while (cursor !== kept) {
      const removed = cursor;
      cursor = cursor.nextSibling;
      removed.remove();
    }
  };
  for (const freshChild of [...fresh.childNodes]) {
    const match = findMatch(freshChild, cursor);
    if (!match) {
      current.insertBefore(freshChild, cursor);
      continue;
    }
    removeUntil(match);
    morph(match, freshChild);
    cursor = match.nextSibling;
  }
  removeUntil(null);
}

// findMatch returns the node, at or after the cursor, that a fresh node is the new version of, or null. Elements match
// by their tag, their ID and their first class.
function findMatch(fresh, cursor) {
  if (fresh.nodeType !== Node.ELEMENT_NODE) return cursor?.nodeType === fresh.nodeType ? cursor : null;
  for (let node = cursor; node; node = node.nextSibling) {
    if (node.nodeName === fresh.nodeName && node.id === fresh.id && node.classList[0] === fresh.classList[0]) {
      return node;
    }
    // A match further on would remove this element, which a later fresh node may still match by its ID.
    if (node.id && !fresh.id) break;
  }
  return null;
}

// Refreshing the page. The server sets data-live on <main> to the seconds between refreshes.

let refreshTimer;
let isRefreshing = false;

function scheduleRefresh(minDelay = 0) {
  clearTimeout(refreshTimer);
  if (!main.dataset.live || document.hidden) return;
  refreshTimer = setTimeout(refresh, Math.max(minDelay, main.dataset.live * 1000));
}

async function refresh() {
  if (isRefreshing || !main.dataset.live || document.hidden) return;
  isRefreshing = true;
  const started = performance.now();
  const offlineNotice = document.getElementById("offline");
  try {
    const page = await fetchDocument(pageURL);
    if (page) {
      morph(main, page.querySelector("main"));
      document.title = page.title;
      await loadOpenSteps();
    } else {
      delete main.dataset.live;
    }
    offlineNotice.hidden = true;
  } catch {
    offlineNotice.hidden = false;
    // The run may have ended before its last lines could be loaded, so the page has to try again.
    main.dataset.live ??= 1;
  }
  isRefreshing = false;

  // The longer a refresh takes, as with a large run or a slow server, the later the next one starts.
  const delay = Math.min(maxRefreshDelay, 3 * (performance.now() - started));
  scheduleRefresh(offlineNotice.hidden ? delay : offlineRetryDelay);
}

document.addEventListener("visibilitychange", () => (document.hidden ? clearTimeout(refreshTimer) : refresh()));
scheduleRefresh();

// Loading the lines of a log. Each .step element has a scrolling pane (.window) that holds its loaded lines (.lines).

// logStates holds the state of each step's log:
//   - bytes is the log's size when its lines were last loaded,
//   - hasEnd is true if the loaded lines reached the log's end at that time,
//   - pending identifies the request that is under way, and is null if there is none.
const logStates = new WeakMap();

function logStateOf(step) {
  if (!logStates.has(step)) {
    const pane = step.querySelector(".window");
    const lastLoaded = lineNumber(pane?.querySelector(".lines").lastElementChild);
    const total = Number(pane?.dataset.total ?? 0);
    logStates.set(step, { bytes: step.dataset.bytes, hasEnd: lastLoaded >= total, pending: null });
  }
  return logStates.get(step);
}

function lineNumber(line) {
  return Number(line?.firstChild.textContent ?? 0);
}

// weightOf estimates the work that the browser has with an element, as the server does for a line.
function weightOf(element) {
  return element.textContent.length + spanWeight * element.getElementsByTagName("span").length;
}

function pixelsAbove(pane) {
  return pane.getBoundingClientRect().top - pane.firstChild.getBoundingClientRect().top;
}

function pixelsBelow(pane) {
  return pane.firstChild.getBoundingClientRect().bottom - pane.getBoundingClientRect().bottom;
}

// isInUse reports whether the reader has focused or selected something in a step's lines.
function isInUse(step) {
  const lines = step.querySelector(".lines");
  if (!lines) return false;
  const selection = getSelection();
  return lines.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(lines, true));
}

// missingRange returns the lines that a step lacks near the reader's position, or null. A range is one of:
//   - { from, follow }: append the lines from this number on, and with follow stay scrolled to the end,
//   - { to }: prepend the lines up to this number,
//   - { replace: true, from }: replace all lines with those from this number on, or without a number with the last.
function missingRange(step, pane, lines) {
  if (!lines.firstChild) return { replace: true };
  const state = logStateOf(step);
  const first = lineNumber(lines.firstChild);
  const last = lineNumber(lines.lastChild);
  const total = Number(step.dataset.total);

  const lastLineHasGrown = last === total && state.bytes !== step.dataset.bytes;
  if (pixelsBelow(pane) < loadDistance && (last < total || lastLineHasGrown)) {
    const follow = state.hasEnd && pixelsBelow(pane) < bottomTolerance;
    if (follow && total - last >= windowLines) return { replace: true };
    // The last line is loaded again, as it may have grown.
    return { from: last, follow };
  }
  if (pixelsAbove(pane) < loadDistance && first > 1) return { to: first - 1 };
  return null;
}

// loadLines loads the lines that an open step lacks, or the range jump if one is given.
async function loadLines(step, jump) {
  const pane = step.querySelector(".window");
  const state = logStateOf(step);
  if (!step.open || !pane) return;
  if (!jump && state.pending) return;
  const lines = pane.querySelector(".lines");
  const range = jump ?? missingRange(step, pane, lines);
  if (!range) return;

  const { part, bytes } = step.dataset;
  const query = new URLSearchParams({ part, from: range.from ?? 0, to: range.to ?? 0 });
  const request = {};
  state.pending = request;
  let fragment;
  let isSuperseded;
  try {
    fragment = await fetchDocument(`${step.parentNode.dataset.lines}&${query}`);
  } finally {
    // A jump, or the folding of the step, supersedes the request that is under way.
    isSuperseded = state.pending !== request;
    if (!isSuperseded) state.pending = null;
  }
  const freshPane = fragment?.querySelector(".window");
  if (isSuperseded || !freshPane || !step.open) return;
  const added = [...freshPane.querySelector(".lines").children];
  if (!added.length) return;

  const isAtEnd = showLines(pane, lines, range, added);
  const total = Number(range.to ? step.dataset.total : freshPane.dataset.total);
  state.hasEnd = isAtEnd || lineNumber(lines.lastChild) >= total;
  if (!range.to) state.bytes = bytes;
}

// showLines puts loaded lines into a pane. What the reader sees stays in its place, unless they jump or follow the
// log's end. It reports whether it has scrolled to the end.
function showLines(pane, lines, range, added) {
  const scrollsToEnd = range.replace ? !range.from : range.follow && pixelsBelow(pane) < bottomTolerance;
  // The links to other windows are for browsers without this script.
  for (const link of pane.querySelectorAll(".more")) link.hidden = true;
  const anchor = range.to ? lines.firstChild : lines.lastChild?.previousSibling;
  const anchorTop = anchor?.getBoundingClientRect().top;

  if (range.replace) {
    lines.replaceChildren(...added);
  } else if (range.to) {
    lines.prepend(...added);
  } else {
    // The first added line is a fresh copy of the last line.
    const [lastLine, ...newLines] = added;
    morph(lines.lastChild.lastChild, lastLine.lastChild);
    lines.append(...newLines);
  }
  dropExcessLines(lines, Boolean(range.to));

  if (scrollsToEnd) {
    pane.scrollTop = pane.scrollHeight;
  } else if (range.replace) {
    // A pane that starts at its bottom has negative scroll positions.
    pane.scrollTop = -pane.scrollHeight;
  } else if (anchor?.isConnected) {
    pane.scrollTop += anchor.getBoundingClientRect().top - anchorTop;
  }
  return scrollsToEnd;
}

// dropExcessLines removes lines from the start, or from the end, until maxLines and maxWeight hold.
function dropExcessLines(lines, fromEnd) {
  let weight = weightOf(lines);
  let count = lines.childElementCount;
  while (count > maxLines || weight > maxWeight) {
    const removed = fromEnd ? lines.lastChild : lines.firstChild;
    weight -= weightOf(removed);
    count--;
    removed.remove();
  }
}

// loadOpenSteps loads the missing lines of all open steps, except for those that the reader is using.
function loadOpenSteps() {
  const steps = [...main.querySelectorAll(".step[open]")].filter((step) => !isInUse(step));
  return Promise.all(steps.map((step) => loadLines(step)));
}

// tryLoadLines ignores a failure, as the next scroll or refresh asks for the lines again.
function tryLoadLines(step, jump) {
  loadLines(step, jump).catch(() => {});
}

// Each log's state is recorded before a refresh can change the step's attributes.
for (const step of main.querySelectorAll(".step")) logStateOf(step);

// The events scroll and toggle do not bubble, so they are captured.
main.addEventListener("scroll", ({ target }) => {
  if (target.matches(".window")) tryLoadLines(target.closest(".step"));
}, { capture: true });

main.addEventListener("toggle", ({ target: step }) => {
  if (!step.matches(".step")) return;
  if (step.open) {
    tryLoadLines(step);
    return;
  }
  foldedSteps.add(step);
  logStateOf(step).pending = null;
  step.querySelector(".lines")?.replaceChildren();
}, { capture: true });

// A step gets no new lines while the reader is using it. It catches up when they stop, even after the last refresh.
for (const type of ["selectionchange", "focusin"]) {
  document.addEventListener(type, () => loadOpenSteps().catch(() => {}));
}

// A click on "Start" or "End" jumps within the log, and a click on a line's number marks the line. Neither loads a page.
main.addEventListener("click", (event) => {
  const link = event.target.closest(".lines a, .jumps [data-from]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.from) {
    tryLoadLines(link.closest(".step"), { replace: true, from: Number(link.dataset.from) });
    return;
  }
  main.querySelector(".marked")?.classList.remove("marked");
  link.parentNode.classList.add("marked");
  history.replaceState(null, "", link.href);
});

// The key "/" focuses the search field. In a log, Home and End jump to its start and its end.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const searchField = main.querySelector("[type=search]");
  const from = { Home: 1, End: 0 }[event.key];
  if (event.key === "/" && searchField) {
    event.preventDefault();
    searchField.focus();
  } else if (from !== undefined && event.target.matches(".window")) {
    event.preventDefault();
    tryLoadLines(event.target.closest(".step"), { replace: true, from });
  }
});
