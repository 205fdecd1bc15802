// Keeps an open page up to date, and keeps the reader's place. Every page works without it.
//
// It fetches the page again and takes over the parts that the templates mark:
//   data-refresh  The page is fetched again while it has this. A value is the address to fetch.
//   data-live     This element is replaced when it has changed.
//   data-rows     These children are replaced or added to. None is moved or removed, so that no
//                 other call's button comes to lie under a finger.

const MIN_PAUSE_MS = 3000;
const HIDDEN_PAUSE_MS = 30_000;
// The pause is this many times what the last answer took, so that a long queue is read less often.
const PAUSE_FACTOR = 40;
// After a change that may have moved them, buttons are disabled for this long.
const SETTLE_MS = 700;
const MAX_WAITING_ROWS = 100;
const MAX_KEPT_ROWS = 200;

const title = document.title;
const arrivals = document.getElementById("arrivals");
// What the server last sent for each element, by its id.
const lastSent = new Map();
// Updates take turns, so that an older answer cannot replace a newer one.
let lastUpdate = Promise.resolve();

// Times change by the minute, and are no reason to replace what someone is reading.
function withoutTimes(element) {
  return element.outerHTML.replace(/(<time [^>]*>)[^<]*/g, "$1").replaceAll(' open=""', "");
}

// Names a fold or a field, so that it is found again in a newer copy of the page.
function keyOf(element) {
  const owner = element.closest("[data-key], [id]");
  return [owner.dataset.key ?? owner.id, element.className, element.ariaLabel].join();
}

function replace(old, fresh) {
  const sent = withoutTimes(fresh);
  if (lastSent.get(old.id) === sent) {
    const times = fresh.querySelectorAll("time");
    old.querySelectorAll("time").forEach((time, index) => (time.textContent = times[index].textContent));
    return;
  }
  lastSent.set(old.id, sent);
  const stateful = "details, [name=reason]";
  const before = new Map([...old.querySelectorAll(stateful)].map((element) => [keyOf(element), element]));
  const focused = document.activeElement;
  // The server erases a settled call's arguments, but its reader still needs to tell the rows apart.
  const preview = old.querySelector(":scope > details > summary > .preview");
  if (preview && !fresh.querySelector(".preview")) fresh.querySelector("summary").append(preview);
  old.replaceWith(fresh);
  for (const element of fresh.querySelectorAll(stateful)) {
    const earlier = before.get(keyOf(element));
    if (earlier?.matches("details")) {
      element.open = earlier.open;
    } else if (earlier) {
      element.value = earlier.value;
    }
    if (earlier === focused) element.focus({ preventScroll: true });
  }
}

function mergeRows(list, freshList, kept) {
  const freshRows = new Map([...freshList.querySelectorAll(":scope > [id]")].map((row) => [row.id, row]));
  for (const row of list.querySelectorAll(":scope > [id]")) {
    if (freshRows.has(row.id)) {
      replace(row, freshRows.get(row.id));
    } else if (kept.includes(row.dataset.shortId) && "waiting" in row.dataset) {
      markExpired(row);
    }
    freshRows.delete(row.id);
  }
  for (const row of freshRows.values()) {
    if (list.querySelectorAll("[data-waiting]").length >= MAX_WAITING_ROWS) break;
    lastSent.set(row.id, withoutTimes(row));
    row.classList.add("arrived");
    list.querySelector(".empty")?.remove();
    list.append(row);
  }
}

function markExpired(row) {
  delete row.dataset.waiting;
  row.querySelector("form")?.remove();
  Object.assign(row.querySelector(".badge"), { className: "badge quiet", textContent: "Expired" });
}

// Points to an arrival that belongs on another page of the queue.
function announceArrivals(fresh) {
  const { newest, time } = fresh.getElementById("arrivals").dataset;
  if (!newest || newest === arrivals.dataset.newest || time < (arrivals.dataset.time ?? "")) return;
  Object.assign(arrivals.dataset, { newest, time });
  if (!document.getElementById(newest)) arrivals.hidden = false;
}

function showCount() {
  const count = Number(document.querySelector("[data-count]")?.dataset.count);
  document.title = count > 0 ? `(${count}) ${title}` : title;
}

// Runs `change`, and briefly disables the buttons if it has moved any of them.
function guardButtons(change) {
  const buttons = () => [...document.querySelectorAll("main form[method=post] button")];
  const places = () => buttons().map((button) => `${button.formAction} ${button.getBoundingClientRect().top}`);
  const before = new Set(places());
  change();
  const after = places();
  const moved = buttons().filter((_, index) => !before.has(after[index]));
  for (const button of moved) button.disabled = true;
  setTimeout(() => moved.forEach((button) => (button.disabled = false)), SETTLE_MS);
}

function showSessionEnded() {
  const link = Object.assign(document.createElement("a"), { href: refreshUrl(), textContent: "Sign in again" });
  const toast = Object.assign(document.createElement("p"), { className: "toast", role: "alert" });
  toast.append("Your session has ended, so this page no longer updates. ", link);
  document.querySelector("main").append(toast);
  document.querySelector("[data-refresh]").removeAttribute("data-refresh");
}

function refreshUrl() {
  const url = new URL(document.querySelector("[data-refresh]")?.dataset.refresh || location.href);
  url.hash = "";
  return url;
}

// The short ids of the rows to ask about, the waiting ones first.
function keptRows() {
  const waiting = document.querySelectorAll("[data-rows] > [data-waiting]");
  const settled = document.querySelectorAll("[data-rows] > [id]:not([data-waiting])");
  return [...waiting, ...[...settled].reverse()].slice(0, MAX_KEPT_ROWS).map((row) => row.dataset.shortId);
}

async function fetchAndMerge() {
  const url = refreshUrl();
  const kept = keptRows();
  if (kept.length > 0) url.searchParams.set("keep", kept.join());
  const response = await fetch(url);
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const token = fresh.querySelector("[name=token]")?.value;
  if (!token) return showSessionEnded();

  guardButtons(() => {
    for (const element of document.querySelectorAll("[data-live], [data-rows]")) {
      const freshElement = fresh.getElementById(element.id);
      if (!freshElement) continue;
      if ("rows" in element.dataset) mergeRows(element, freshElement, kept);
      else replace(element, freshElement);
    }
  });
  // The person may have signed in again in another tab.
  for (const field of document.querySelectorAll("[name=token]")) field.value = token;
  if (arrivals) announceArrivals(fresh);
  showCount();
}

// A failure is left to the next update, since the gateway may only be restarting.
function update() {
  lastUpdate = lastUpdate.then(fetchAndMerge).catch(() => {});
  return lastUpdate;
}

function pause(milliseconds) {
  return new Promise((resume) => {
    setTimeout(resume, milliseconds);
    document.onvisibilitychange = () => document.hidden || resume();
  });
}

async function keepUpToDate() {
  let took = 0;
  while (document.querySelector("[data-refresh]")) {
    const visiblePause = Math.min(Math.max(MIN_PAUSE_MS, took * PAUSE_FACTOR), HIDDEN_PAUSE_MS);
    await pause(document.hidden ? HIDDEN_PAUSE_MS : visiblePause);
    const began = performance.now();
    await update();
    took = performance.now() - began;
  }
}

// Votes from the queue without leaving it. If that fails, the form is sent again in the ordinary
// way, so that the server's own page says why. A vote that is sent twice counts once.
async function voteInPlace(form, button) {
  const action = button.hasAttribute("formaction") ? button.formAction : form.action;
  const body = new URLSearchParams(new FormData(form));
  const response = await fetch(action, { method: "POST", body, redirect: "manual" }).catch(() => null);
  if (response?.type === "opaqueredirect") {
    const row = form.closest("article");
    guardButtons(() => {
      row.querySelector("details").open = false;
      row.scrollIntoView({ block: "nearest" });
    });
    await update();
    document.getElementById(row.id)?.querySelector("summary").focus({ preventScroll: true });
  } else {
    form.action = action;
    // An update may have replaced the row meanwhile, and only a form on the page can be sent.
    if (!form.isConnected) document.body.append(form);
    form.submit();
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.closest("[data-rows]")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  voteInPlace(form, event.submitter).finally(() => (form.ariaBusy = null));
});

// The second click of a double click may land on whatever the first one has brought there.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button, summary")) event.preventDefault();
});

document.querySelector("select[name=order]")?.addEventListener("change", (event) => event.target.form.submit());

for (const element of document.querySelectorAll("[data-live], [data-rows] > [id]")) {
  lastSent.set(element.id, withoutTimes(element));
}
showCount();
keepUpToDate();
