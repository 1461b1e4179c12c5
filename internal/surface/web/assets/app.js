// Keeps a page's live regions current, and sends its forms without a reload.
// The server renders all HTML; nothing here builds markup from data.

import { guardClicks, settleAfter } from "./settle.js";

/**
 * What became of a form. One with waiting is not final: a rule has parked the form.
 * @typedef {{error?: string, notice?: string, location?: string, open?: string, html?: string, waiting?: string, review?: string}} Outcome
 */

const root = document.documentElement;

/**
 * @template {Element} T
 * @param {ParentNode} scope
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T[]}
 */
function all(scope, selector, type) {
  return [...scope.querySelectorAll(selector)].flatMap((e) => (e instanceof type ? [e] : []));
}

// Rendering

/** Finishes what the server cannot know. @param {ParentNode} scope */
function prepare(scope) {
  for (const time of all(scope, "time", HTMLTimeElement)) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    if ("clock" in time.dataset) {
      const today = date.toDateString() === new Date().toDateString();
      time.textContent = date.toLocaleString([], {
        hourCycle: "h23", hour: "2-digit", minute: "2-digit",
        ...(today ? { second: "2-digit" } : { month: "short", day: "numeric" }),
      });
    }
  }
  for (const set of all(scope, "[data-when]", HTMLFieldSetElement)) {
    const control = set.form?.elements.namedItem(set.dataset.when ?? "");
    set.hidden = set.disabled = !(control && "value" in control && control.value === set.dataset.is);
  }
}

/** @param {Node} node */
const keyOf = (node) => node.nodeName + "#" + (node instanceof HTMLOptionElement ? node.value : node instanceof Element ? (node.getAttribute("id") ?? "") : "");

/**
 * Makes the children of one node like another's, keeping the nodes that it can,
 * and with them focus, selection, scrolling and what is unfolded.
 * @param {Node} current
 * @param {Node} wanted
 */
function morph(current, wanted) {
  const spare = Map.groupBy([...current.childNodes], keyOf);
  const pairs = [...wanted.childNodes].map((node) => ({ node, kept: spare.get(keyOf(node))?.shift() }));
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = current.firstChild;
  for (const { node, kept } of pairs) {
    if (kept === next) next = next.nextSibling;
    else current.insertBefore(kept ?? node, next);
    if (kept instanceof Element && node instanceof Element) update(kept, node);
    else if (kept && kept.nodeValue !== node.nodeValue) kept.nodeValue = node.nodeValue;
  }
}

/** @param {Element} kept @param {Element} wanted */
function update(kept, wanted) {
  if (kept.matches("dialog[open]")) return;
  for (const name of new Set([...kept.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === kept.getAttribute(name)) continue;
    if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  morph(kept, wanted);
}

/** @param {string} html */
function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  prepare(template.content);
  return template.content;
}

/** Regions that were not updated because someone is reading or typing in them. @type {Map<string, string>} */
const deferred = new Map();

/** @param {Iterable<[string, string]>} regions */
const show = (regions) => settleAfter(() => patch(regions));

/** @param {Iterable<[string, string]>} regions */
function patch(regions) {
  // A log or a transcript follows its end, unless the reader has scrolled away.
  const tails = () => [...document.querySelectorAll("[data-tail]")];
  const scrolledBack = tails().filter((e) => e.scrollHeight - e.scrollTop - e.clientHeight > 40);
  noteScrolling();
  for (const [id, html] of regions) {
    const region = document.getElementById(id);
    deferred.delete(id);
    if (region?.querySelector("[data-hold][open], dialog[open]")) deferred.set(id, html);
    else if (region) morph(region, parse(html));
  }
  for (const tail of tails()) if (!scrolledBack.includes(tail)) tail.scrollTop = tail.scrollHeight;
  followEnd();
}

// Only the reader's scrolling decides whether a transcript follows its end. Its end may
// leave the window for other reasons, such as a taller message box or a smaller window.
let isFollowing = true;
let restingAt = scrollY;

function noteScrolling() {
  const top = document.querySelector("[data-follow]")?.getBoundingClientRect().top ?? 0;
  const isInView = top > 0 && top < innerHeight + 40;
  if (Math.abs(scrollY - restingAt) >= 1 || !isFollowing) isFollowing = isInView;
}

function followEnd() {
  if (isFollowing) document.querySelector("[data-follow]")?.scrollIntoView({ block: "nearest" });
  restingAt = scrollY;
}

// The stream

/** @type {EventSource | undefined} */
let stream;
let retry = 0;

/** Follows this page. A hidden tab lets go, since browsers allow few connections to a host. */
function connect(failures = 0) {
  stream?.close();
  clearTimeout(retry);
  const warning = document.getElementById("connection");
  if (!warning || document.hidden) return;
  stream = new EventSource(location.pathname + location.search);
  stream.addEventListener("reload", () => {
    // A form that has just deleted the page's subject knows better where to go.
    if (!document.querySelector("form[aria-busy]")) location.reload();
  });
  stream.addEventListener("version", (event) => {
    if (JSON.parse(event.data) !== root.dataset.version) location.reload();
  });
  stream.addEventListener("regions", (event) => {
    failures = 0;
    warning.hidden = true;
    root.dataset.state = "live";
    show(Object.entries(JSON.parse(event.data)));
  });
  stream.addEventListener("error", () => {
    stream?.close();
    if (failures > 0) {
      warning.hidden = false;
      root.dataset.state = "offline";
    }
    retry = setTimeout(() => connect(failures + 1), Math.min(250 * 2 ** failures, 3000));
  });
}

// Forms

/** @param {string} text @param {"good" | "bad"} tone */
function toast(text, tone) {
  const note = Object.assign(document.createElement("p"), { className: "toast " + tone, textContent: text });
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), tone === "bad" ? 10000 : 4000);
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} [submitter] */
function fieldsOf(form, submitter) {
  return new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));
}

/**
 * Asks a button's question, with the button's own label for a yes.
 * @param {string} text
 * @param {HTMLElement | null} button
 * @returns {Promise<boolean>}
 */
function agrees(text, button) {
  const [dialog] = all(document, "#confirm", HTMLDialogElement);
  const [question, consequence, yes] = all(dialog, "#question, #consequence, #agree", HTMLElement);
  const end = text.lastIndexOf("?") + 1;
  question.textContent = text.slice(0, end);
  consequence.textContent = text.slice(end);
  yes.textContent = button?.textContent ?? "Yes";
  yes.classList.toggle("danger", !!button?.matches(".danger"));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onsubmit = (event) => resolve(event.submitter === yes);
    dialog.oncancel = () => resolve(false);
  });
}

/**
 * Empties a form that was sent. A message box keeps what was typed meanwhile.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} sent
 */
function clear(form, sent) {
  const [box] = all(form, "[data-enter-sends]", HTMLTextAreaElement);
  if (!box) return form.reset();
  const text = sent.get(box.name) ?? "";
  if (box.value.startsWith(text)) box.setRangeText("", 0, text.length);
}

/**
 * Says that a form waits for approval, in its dialog or else in the corner, and returns the note.
 * @param {HTMLFormElement} form
 * @param {Outcome} wait
 * @param {AbortController} request
 */
function showWait(form, wait, request) {
  const [template] = all(document, "#waiting", HTMLTemplateElement);
  const [note] = all(document.importNode(template.content, true), "[data-waiting]", HTMLElement);
  const [text, review, withdraw] = all(note, "p, a, button", HTMLElement);
  text.textContent = wait.waiting ?? "";
  if (wait.review) review.setAttribute("href", wait.review);
  else review.remove();
  withdraw.onclick = () => request.abort();
  const problem = form.querySelector("[data-error]");
  if (problem?.parentElement?.checkVisibility() && !form.closest(".live:not(:has(dialog[open]))")) problem.before(note);
  else document.getElementById("toasts")?.append(note);
  return note;
}

/**
 * Posts a form's fields. The answer is lines of JSON, of which the last is the outcome.
 * @param {HTMLFormElement} form
 * @param {string} action
 * @param {URLSearchParams} body
 * @returns {Promise<Outcome>}
 */
async function post(form, action, body) {
  const request = new AbortController();
  /** @type {HTMLElement | undefined} */
  let note;
  try {
    const response = await fetch(action, { method: "POST", body, headers: { Accept: "application/json" }, signal: request.signal });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
      const lines = (unread + part.value).split("\n");
      unread = lines.pop() ?? "";
      for (const line of lines) {
        /** @type {Outcome} */
        const outcome = JSON.parse(line);
        if (!outcome.waiting) return outcome;
        note?.remove();
        note = showWait(form, outcome, request);
      }
    }
  } catch {
    if (request.signal.aborted) return { error: "Withdrawn. Unless it was approved at that very moment, it did not run." };
  } finally {
    note?.remove();
  }
  return { error: "Patchbay did not answer, so this may or may not have happened." };
}

/**
 * Puts one of a form's templates, if it has that one, where its result goes. An earlier result must not pass for the latest.
 * @param {HTMLFormElement} form
 * @param {string} selector
 */
function standIn(form, selector) {
  const [template] = all(form, selector, HTMLTemplateElement);
  if (template) document.getElementById(form.dataset.result ?? "")?.replaceChildren(template.content.cloneNode(true));
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function send(form, submitter) {
  // A live region can give the form another purpose while its question is open.
  const { action } = form, body = fieldsOf(form, submitter);
  if (form.ariaBusy || (form.dataset.confirm && !(await agrees(form.dataset.confirm, submitter)))) return;
  form.ariaBusy = "true";
  standIn(form, "[data-while-sending]");
  const outcome = await post(form, action, body);
  form.ariaBusy = null;
  const [problem] = all(form, "[data-error]", HTMLElement);
  if (problem) Object.assign(problem, { textContent: outcome.error ?? "", hidden: !outcome.error });
  if (outcome.error) {
    standIn(form, "[data-on-error]");
    if (!problem?.checkVisibility()) toast(outcome.error, "bad");
    return;
  }
  if (!("keep" in form.dataset)) clear(form, body);
  form.closest("dialog")?.close();
  if (outcome.html) {
    const place = document.getElementById(form.dataset.result ?? "");
    const result = parse(outcome.html);
    settleAfter(() => {
      place?.replaceChildren(result);
      place?.scrollIntoView({ block: "nearest" });
    });
  }
  if (outcome.notice && outcome.location) sessionStorage.setItem("notice", outcome.notice);
  else if (outcome.notice) toast(outcome.notice, "good");
  if (outcome.open && /^https?:/.test(outcome.open)) {
    const tab = window.open("about:blank");
    if (tab) tab.opener = null;
    (tab ?? window).location.assign(outcome.open);
  }
  if (outcome.location) {
    form.ariaBusy = "true";
    location.assign(outcome.location);
  }
}

let typing = 0;

/** @param {HTMLFormElement} form */
const queryOf = (form) => new URLSearchParams([...fieldsOf(form)].filter(([, value]) => value));

/** Gives a link the filter as it is typed now, which the page may not have caught up with. @param {Event} event */
function applyFilter({ target }) {
  const link = target instanceof Element && target.closest("a[data-filtered]");
  const [form] = all(document, "form[role=search]", HTMLFormElement);
  if (link instanceof HTMLAnchorElement && form) link.search = String(queryOf(form));
}

/** Shows what a search form selects, by following the page at its new address. @param {HTMLFormElement} form */
function filter(form) {
  clearTimeout(typing);
  typing = setTimeout(() => {
    const query = queryOf(form);
    history.replaceState(null, "", query.size ? "?" + query : location.pathname);
    for (const held of all(document, "[data-hold]", HTMLDetailsElement)) held.open = false;
    root.dataset.state = "loading";
    connect();
  }, 120);
}

/** @param {Element} button @param {boolean} [shown] */
function reveal(button, shown = button.textContent === "Show") {
  button.previousElementSibling?.setAttribute("type", shown ? "text" : "password");
  button.textContent = shown ? "Hide" : "Show";
}

/** @param {string} id */
function openDialog(id) {
  const dialog = document.getElementById(id);
  if (dialog instanceof HTMLDialogElement) dialog.showModal();
}

/** @param {Element} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text.textContent ?? "");
    toast("Copied", "good");
  } catch {
    getSelection()?.selectAllChildren(text); // There is no clipboard over plain HTTP.
  }
}

/** Tells the dialog for a comment which line of a diff it is about. @param {HTMLElement} button */
function quoteLine(button) {
  /** @type {Record<string, string>} */
  const about = {
    path: button.closest("[data-path]")?.getAttribute("data-path") ?? "",
    line: button.dataset.line ?? "",
    side: button.closest(".removed") ? "old" : "new",
    code: button.previousElementSibling?.textContent ?? "",
  };
  for (const field of all(document, "#comment [type=hidden]", HTMLInputElement)) field.value = about[field.name];
  document.getElementById("commented")?.replaceChildren(`${about.path}:${about.line}\n${about.code}`);
}

function toggleTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  document.cookie = `patchbay_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
}

// Wiring

guardClicks(() => toast("That had only just moved or appeared, so the click was not taken. Look, and click again.", "bad"));

for (const use of ["click", "auxclick", "contextmenu"]) document.addEventListener(use, applyFilter);

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.method === "post") send(form, event.submitter);
  else if (form.role === "search") filter(form);
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form && form.role === "search") filter(form);
  else if (form) prepare(form);
});

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("button");
  if (!button) return;
  if (button.dataset.line) quoteLine(button);
  if (button.dataset.open) openDialog(button.dataset.open);
  if ("close" in button.dataset) button.closest("dialog")?.close();
  if ("reveal" in button.dataset) reveal(button);
  if ("copy" in button.dataset && button.previousElementSibling) copy(button.previousElementSibling);
  if ("themeToggle" in button.dataset) toggleTheme();
});

document.addEventListener("close", ({ target }) => {
  if (!(target instanceof HTMLDialogElement)) return;
  target.querySelector("form")?.reset();
  for (const button of target.querySelectorAll("[data-reveal]")) reveal(button, false);
  for (const problem of all(target, "[data-error]", HTMLElement)) problem.hidden = true;
  prepare(target);
  show([...deferred]);
}, true);

document.addEventListener("toggle", () => deferred.size && show([...deferred]), true);

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!(target instanceof HTMLElement)) return;
  const inField = target.matches("input, textarea, select");
  if (inField && key === "Enter" && !event.isComposing) {
    const enterSends = target.matches('[data-enter-sends], textarea[rows="1"]');
    if (event.metaKey || event.ctrlKey || (enterSends && !event.shiftKey)) {
      event.preventDefault();
      target.closest("form")?.requestSubmit();
    }
  } else if (!inField && key === "/") {
    const [search] = all(document, "[type=search]", HTMLInputElement);
    search?.focus();
    if (search) event.preventDefault();
  }
});

document.addEventListener("visibilitychange", () => connect());
addEventListener("pageshow", (event) => event.persisted && location.reload());

prepare(document);
const carried = sessionStorage.getItem("notice");
sessionStorage.removeItem("notice");
if (carried) toast(carried, "good");
for (const tab of all(document, "nav [aria-current=page]", HTMLElement)) {
  // Unlike scrollIntoView, this leaves the first press of Tab at the top of the page.
  tab.closest("nav")?.scrollTo(tab.offsetLeft - (innerWidth - tab.offsetWidth) / 2, 0);
}
for (const tail of document.querySelectorAll("[data-tail]")) tail.scrollTop = tail.scrollHeight;
followEnd();
settleAfter(() => {}, true);
openDialog(location.hash.slice(1));
if (document.querySelector("dialog[open]")) history.replaceState(null, "", location.pathname + location.search);
connect();
