// The pages work without this script. It refreshes them in place, says how old they are when
// it cannot, and keeps a slow action from being sent twice.

const interval = 2000;
const patience = 30000;

const main = document.querySelector("main");
const toggle = document.querySelector("#live");
const stale = document.querySelector("#stale");
let paused = false;
let shownAt = Date.now();
let askedAt = Infinity; // when the refresh that is under way began
let obstacle; // what the last refresh returned
let wake; // ends the pause between two refreshes
let touched = false; // a finger leaves :hover behind where it last was

// morph makes a node like another. It keeps each node that it can, and with them the
// focus, the scroll positions, what was typed and what was unfolded.
function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return;
  }
  if (node.matches("form")) return;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const key = (child) => `${child.nodeName} ${child.id ?? ""}`;
  const spare = new Map();
  for (const child of node.childNodes) spare.set(key(child), [...(spare.get(key(child)) ?? []), child]);
  const children = [...next.childNodes].map((child) => {
    const kept = spare.get(key(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();

  // An element that is moved loses its focus, so one that is in order stays, and text gives way.
  let at = node.firstChild;
  for (const child of children) {
    const ahead = child.parentNode === node && at?.compareDocumentPosition(child) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (child === at || (ahead && child.nodeType === Node.ELEMENT_NODE)) {
      at = child.nextSibling;
    } else {
      node.insertBefore(child, at);
    }
  }
}

// inUse reports whether showing next would take away what the reader has selected, the row
// that has the keyboard's focus, the row under the pointer, or output that was scrolled back to.
function inUse(next) {
  const selection = getSelection();
  const focused = main.querySelector("tr[id]:has(:focus-visible)");
  const rows = (page) => [...page.querySelectorAll("tr[id]")].map((row) => row.id).join();
  const output = main.querySelector(".tail");
  return (
    (!selection.isCollapsed && main.contains(selection.anchorNode)) ||
    (focused && !next.getElementById(focused.id)) ||
    (!touched && main.querySelector("tr[id]:hover") && rows(main) !== rows(next)) ||
    (output?.scrollTop < -1 && output.textContent !== next.querySelector(".tail")?.textContent)
  );
}

// report says whether the page is live, and otherwise why not and how old it is.
function report() {
  const age = Math.round((Date.now() - shownAt) / 1000);
  const [state, why] =
    (paused && ["Paused", "Refreshing is paused"]) ||
    (Date.now() - askedAt > interval && ["Stale", "The server is slow to answer"]) ||
    obstacle ||
    (age > 4 ? ["Behind", "Waiting to refresh"] : ["Live"]);
  toggle.textContent = toggle.dataset.state = stale.dataset.state = state;
  stale.hidden = !why;
  const [cause, when] = stale.children;
  const text = why ? `${why}.` : "";
  if (cause.textContent !== text) cause.textContent = text; // a screen reader says it once
  when.textContent = `This page is as of ${main.dataset.read}, ${age < 120 ? `${age}s` : `${Math.floor(age / 60)}m`} ago.`;
}

// refresh shows the page anew, or returns the state and the reason in which it stays as it is.
async function refresh() {
  let response, next;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
    next = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return ["Stale", "The server does not answer"];
  }
  if (paused) return;
  const nextMain = next.querySelector("main[data-read]");
  if (!nextMain) return ["Stale", `The server answers with status ${response.status}; you may need to sign in again`];
  if (response.status >= 500) return ["Stale", nextMain.querySelector("h1").textContent];
  if (inUse(next)) return ["Held", "Held still while you use it"];
  morph(main, nextMain);
  document.title = next.title;
  shownAt = Date.now();
}

async function keepFresh() {
  // A page that is slow to make twice running is asked for less often.
  for (let took = [0, 0]; ; ) {
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, Math.max(interval, Math.min(10 * Math.min(...took), patience)));
    });
    if (paused || document.hidden) continue;
    askedAt = Date.now();
    obstacle = await refresh();
    [took, askedAt] = [[took[1], Date.now() - askedAt], Infinity];
    report();
  }
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    paused = !paused;
    wake();
    report();
  });
  addEventListener("visibilitychange", () => wake());
  addEventListener("pointerover", (event) => (touched = event.pointerType === "touch"));
  setInterval(report, 500);
  report();
  keepFresh();
}

// Going back, a browser fills the form with what was last typed, above the rows of before.
addEventListener("pageshow", () => document.querySelector("#filters")?.reset());

for (const form of document.querySelectorAll("form[data-busy]")) {
  const button = form.querySelector("button");
  const label = button.textContent;
  const show = (busy) => Object.assign(button, { disabled: busy, textContent: busy ? form.dataset.busy : label });
  form.addEventListener("submit", () => show(true));
  addEventListener("pageshow", () => show(false)); // after the back button
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector("[type=search]").focus();
  }
});
