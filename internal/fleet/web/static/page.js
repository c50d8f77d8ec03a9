// Keeps an open page up to date, and moves windows over logs. Each page is whole without it.

// windowLines and weightOf are the server's. A step keeps no more than four windows in the document.
const windowLines = 400, mostLines = 4 * windowLines, mostWeight = 4 * 128 * 1024;
const weightOf = (element) => element.textContent.length + 32 * element.getElementsByTagName("span").length;
// mostOpen bounds the steps that unfold by themselves, and near is how close to its edge, in pixels, a window is extended.
const mostOpen = 8, near = 600;

// A click on a line changes the location, and not what the page shows.
const main = document.querySelector("main"), address = location.href;

// ask returns null where asking again would not help, as after the session's end.
async function ask(url) {
  const response = await fetch(url, { headers: { "Ingot-Update": "1" }, signal: AbortSignal.timeout(30_000) });
  if (response.status >= 500 || response.status === 429) throw new Error(response.statusText);
  if (!response.ok || response.redirected) return null;
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// counterpart finds what an updated node stands for, at or after the cursor.
function counterpart(next, cursor) {
  if (next.nodeType !== Node.ELEMENT_NODE) return cursor?.nodeType === next.nodeType ? cursor : null;
  for (let old = cursor; old; old = old.nextSibling) {
    if (old.nodeName === next.nodeName && old.id === next.id && old.classList[0] === next.classList[0]) return old;
    if (old.id && !next.id) break;
  }
  return null;
}

// A step unfolds when it starts or fails, unless the reader has folded it.
const folded = new WeakSet();

// morph changes only what differs, so focus, selection, scrolling and what has been typed stay.
function morph(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(next)) return;
  if (next.open && !folded.has(old) && main.querySelectorAll(".step[open]").length < mostOpen && isNews(old, next)) old.open = true;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  let cursor = old.firstChild;
  const removeUntil = (kept) => {
    while (cursor !== kept) {
      const gone = cursor;
      cursor = cursor.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...next.childNodes]) {
    const match = counterpart(child, cursor);
    if (!match) {
      old.insertBefore(child, cursor);
      continue;
    }
    removeUntil(match);
    morph(match, child);
    cursor = match.nextSibling;
  }
  removeUntil(null);
}

const isNews = (old, next) => !old.querySelector("summary .icon").isEqualNode(next.querySelector("summary .icon"));

let timer, updating = false;

function schedule(atLeast = 0) {
  clearTimeout(timer);
  if (main.dataset.live && !document.hidden) timer = setTimeout(update, Math.max(atLeast, main.dataset.live * 1000));
}

async function update() {
  if (updating || !main.dataset.live || document.hidden) return;
  updating = true;
  const began = performance.now(), offline = document.getElementById("offline");
  try {
    const page = await ask(address);
    if (page) {
      morph(main, page.querySelector("main"));
      document.title = page.title;
      await fillAll();
    } else {
      delete main.dataset.live;
    }
    offline.hidden = true;
  } catch {
    offline.hidden = false;
    main.dataset.live ??= 1;
  }
  updating = false;
  // A large run, or a slow server, is asked less often.
  schedule(offline.hidden ? Math.min(10_000, 3 * (performance.now() - began)) : 5000);
}

document.addEventListener("visibilitychange", () => (document.hidden ? clearTimeout(timer) : update()));
schedule();

// views holds, for each step, the size that its window has seen, whether that is at the log's end, and the request under way.
const views = new WeakMap();
const numberOf = (line) => Number(line?.firstChild.textContent ?? 0);

function viewOf(step) {
  if (!views.has(step)) {
    const pane = step.querySelector(".window"), last = numberOf(pane?.querySelector(".lines").lastElementChild);
    views.set(step, { bytes: step.dataset.bytes, hadEnd: last >= Number(pane?.dataset.total ?? 0), busy: false });
  }
  return views.get(step);
}

function isInUse(step) {
  const lines = step.querySelector(".lines"), selection = getSelection();
  return Boolean(lines) && (lines.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(lines, true)));
}

// wanted says which lines a step's window lacks near where the reader is, or is null.
function wanted(step, pane, lines) {
  if (!lines.firstChild) return { replace: true };
  const view = viewOf(step), first = numberOf(lines.firstChild), last = numberOf(lines.lastChild), total = Number(step.dataset.total);
  const frame = pane.getBoundingClientRect(), content = pane.firstChild.getBoundingClientRect();
  const below = content.bottom - frame.bottom, follow = view.hadEnd && below < 8;
  if (below < near && (last < total || (last === total && view.bytes !== step.dataset.bytes))) {
    // The last line is read again, as it may have grown.
    return follow && total - last >= windowLines ? { replace: true } : { from: last, follow };
  }
  return frame.top - content.top < near && first > 1 ? { to: first - 1 } : null;
}

// fill extends a step's window, or with jump replaces it. What the reader sees stays in its place, unless they follow the end.
async function fill(step, jump) {
  const pane = step.querySelector(".window"), lines = pane?.querySelector(".lines"), view = viewOf(step);
  const want = step.open && pane && (jump ?? (view.busy ? null : wanted(step, pane, lines)));
  if (!want) return;
  const { part, bytes } = step.dataset, turn = (view.busy = {});
  const query = new URLSearchParams({ part, from: want.from ?? 0, to: want.to ?? 0 });
  let fresh;
  try {
    fresh = (await ask(`${step.parentNode.dataset.lines}&${query}`))?.querySelector(".window");
  } finally {
    if (view.busy === turn) view.busy = false;
    else fresh = null;
  }
  const added = [...(fresh?.querySelector(".lines").children ?? [])];
  if (!added.length || !step.open) return;
  const frame = pane.getBoundingClientRect();
  const toEnd = want.replace ? !want.from : want.follow && pane.firstChild.getBoundingClientRect().bottom - frame.bottom < 8;
  // The links to other windows are for browsers without this script.
  for (const more of pane.querySelectorAll(".more")) more.hidden = true;
  const anchor = want.to ? lines.firstChild : lines.lastChild?.previousSibling, top = anchor?.getBoundingClientRect().top;
  if (want.replace) {
    lines.replaceChildren(...added);
  } else if (want.to) {
    lines.prepend(...added);
  } else {
    morph(lines.lastChild.lastChild, added.shift().lastChild);
    lines.append(...added);
  }
  let weight = weightOf(lines);
  for (let count = lines.childElementCount; count > mostLines || weight > mostWeight; count--) {
    const gone = want.to ? lines.lastChild : lines.firstChild;
    weight -= weightOf(gone);
    gone.remove();
  }
  if (toEnd) pane.scrollTop = pane.scrollHeight;
  else if (want.replace) pane.scrollTop = -pane.scrollHeight;
  else if (anchor?.isConnected) pane.scrollTop += anchor.getBoundingClientRect().top - top;
  view.hadEnd = toEnd || numberOf(lines.lastChild) >= Number(want.to ? step.dataset.total : fresh.dataset.total);
  if (!want.to) view.bytes = bytes;
}

const fillAll = () => Promise.all([...main.querySelectorAll(".step[open]")].filter((step) => !isInUse(step)).map((step) => fill(step)));

// A window that fails to load is asked for again at the next scroll or update.
const tryFill = (step, jump) => fill(step, jump).catch(() => {});

for (const step of main.querySelectorAll(".step")) viewOf(step);

main.addEventListener("scroll", ({ target }) => target.matches(".window") && tryFill(target.closest(".step")), true);

// The lines that were held back for a reader follow when they let go, also after the last update.
for (const type of ["selectionchange", "focusin"]) document.addEventListener(type, () => fillAll().catch(() => {}));

main.addEventListener("toggle", ({ target: step }) => {
  if (!step.matches(".step")) return;
  if (step.open) return void tryFill(step);
  folded.add(step);
  viewOf(step).busy = false;
  step.querySelector(".lines")?.replaceChildren();
}, true);

main.addEventListener("click", (event) => {
  const link = event.target.closest(".lines a, .jumps [data-from]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.from) return void tryFill(link.closest(".step"), { replace: true, from: Number(link.dataset.from) });
  main.querySelector(".marked")?.classList.remove("marked");
  link.parentNode.classList.add("marked");
  history.replaceState(null, "", link.href);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const search = main.querySelector("[type=search]"), from = { Home: 1, End: 0 }[event.key];
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  } else if (from !== undefined && event.target.matches(".window")) {
    event.preventDefault();
    tryFill(event.target.closest(".step"), { replace: true, from });
  }
});
