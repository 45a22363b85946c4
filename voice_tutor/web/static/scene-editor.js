// Autosaves the scene form, runs its actions, and shows the check's findings beside their fields.

import { createElement } from "./dom.js";
import { trialHooks } from "./scene-trial.js";

const AUTOSAVE_DELAY_MS = 900;
const RETRY_DELAY_MS = 5000;
const POLL_INTERVAL_MS = 1000;
const SCENE_KEY_PATTERN = /^(title|role|setting|level|track|facts|targets|goodbye|names|shortcut|trusted|can_do)(\.|$)|^steps$/;

const [form, saveStatus, saveError, checkStatus] = ["scene-form", "save-status", "save-error", "check-status"].map((id) => document.getElementById(id));
const section = form.elements.section.value;
const sectionLinks = [...document.querySelectorAll("[data-section]")];
// Unsaved values stay in sessionStorage, which outlives a reload and a sign-in timeout.
const storageKey = `unsaved ${form.dataset.url}`;
let [editCount, savedEditCount, pollCount] = [0, 0, 0];
let [saveQueue, autosaveTimer] = [Promise.resolve(), null];
let [isActionRunning, hasPassedCheck, isPlayable] = [false, false, true];

const serializeForm = () => new URLSearchParams(new FormData(form));
const truncateFirstLine = (text) => text.trim().split("\n")[0].replace(/^(.{42}).{4,}/u, "$1...");

async function postForm(action) {
  const [body, postedEditCount] = [serializeForm(), editCount];
  if (!action && editCount === savedEditCount) return {};
  body.set("action", action);
  const response = await fetch(`${form.dataset.url}/edit`, { method: "POST", body }).catch(() => null);
  if (response?.status === 401) return location.replace("/teacher");
  const result = (await response?.json().catch(() => null)) ?? { message: response?.status === 413 ? response.statusText : saveStatus.dataset.offline };
  [saveError.textContent, saveError.hidden] = [result.message ?? "", !result.message];
  saveStatus.textContent = result.message ? "" : editCount === postedEditCount ? saveStatus.dataset.saved : saveStatus.dataset.saving;
  if (!response || response.status >= 500) scheduleAutosave(RETRY_DELAY_MS);
  else if (editCount === postedEditCount) sessionStorage.removeItem(storageKey);
  if (!result.message) savedEditCount = postedEditCount;
  pollFindings();
  return result.message ? null : result;
}

// Resolves to the server's result, or to a falsy value if the form was not saved. Requests never overlap.
function saveForm(action = "") {
  clearTimeout(autosaveTimer);
  return (saveQueue = saveQueue.then(() => postForm(action)));
}

function scheduleAutosave(delayMs) {
  clearTimeout(autosaveTimer);
  autosaveTimer = setTimeout(() => isActionRunning || saveForm(), delayMs);
}

function appendEmptyRows() {
  for (const row of form.querySelectorAll(".repeatable:last-of-type")) {
    if (![...row.children].some((input) => input.value)) continue;
    row.after(row.cloneNode(true));
    for (const input of row.nextElementSibling.children) {
      input.value = "";
      if (input.id) input.setAttribute("aria-label", input.labels[0]?.textContent ?? row.parentElement.querySelector("label").textContent);
      input.removeAttribute("id");
    }
  }
}

function recordEdit() {
  editCount += 1;
  hasPassedCheck = false;
  appendEmptyRows();
  const askInput = form.elements[`${section}.ask`];
  if (askInput) document.querySelector("[data-section][aria-current] small").textContent = truncateFirstLine(askInput.value);
  sessionStorage.setItem(storageKey, serializeForm());
  saveStatus.textContent = saveStatus.dataset.saving;
  scheduleAutosave(AUTOSAVE_DELAY_MS);
}

// The stored revision and page token are restored too, so that the server still detects a conflict.
function restoreUnsavedValues() {
  const values = new URLSearchParams(sessionStorage.getItem(storageKey) ?? "");
  const storedSection = values.get("section");
  if (!storedSection) return;
  if (storedSection !== section) {
    if (sectionLinks.some((link) => link.dataset.section === storedSection)) location.replace(`?section=${storedSection}`);
    return;
  }
  for (const name of new Set(values.keys())) {
    values.getAll(name).forEach((value, index) => {
      const input = document.getElementsByName(name)[index];
      if (input && input.type !== "checkbox") input.value = value;
      appendEmptyRows();
    });
  }
  for (const checkbox of form.querySelectorAll("[type=checkbox]")) checkbox.checked = values.has(checkbox.name, checkbox.value);
  recordEdit();
}

const isPrefix = (prefix, keyPath) => `${keyPath}.`.startsWith(`${prefix}.`);

function showFindings({ findings, is_playable, is_running }) {
  const severity = is_playable ? "note" : "fix";
  const containers = [...form.querySelectorAll("[data-key-path]")].sort((a, b) => b.dataset.keyPath.length - a.dataset.keyPath.length);
  const counts = new Map();
  for (const element of form.querySelectorAll("[data-key-path] > .finding")) element.remove();
  for (const { key_path, line_number, message } of findings) {
    const link = sectionLinks.find(({ dataset }) => (SCENE_KEY_PATTERN.test(key_path) ? dataset.section === "scene" : isPrefix(dataset.section, key_path))) ?? sectionLinks.at(-1);
    counts.set(link, (counts.get(link) ?? 0) + 1);
    if (section !== "file" && link.dataset.section !== section) continue;
    const container = containers.find(({ dataset }) => isPrefix(dataset.keyPath, key_path)) ?? containers.at(-1);
    const lineLabel = section === "file" && `${checkStatus.dataset.line.replace("{number}", line_number)} `;
    container.append(createElement(`p.finding.${severity}`, {}, lineLabel, message));
    container.closest("details")?.setAttribute("open", "");
  }
  for (const link of sectionLinks) {
    Object.assign(link.lastElementChild, { textContent: counts.get(link) ?? "", hidden: !counts.has(link), className: `badge ${severity}` });
    if (counts.has(link)) link.closest("details")?.setAttribute("open", "");
  }
  [isPlayable, hasPassedCheck] = [is_playable, !is_running && !findings.length && editCount === savedEditCount];
  checkStatus.textContent = checkStatus.dataset[is_running ? "running" : !is_playable ? "errors" : findings.length ? "warnings" : "passed"];
}

async function pollFindings() {
  const pollId = ++pollCount;
  for (let previousText = ""; pollId === pollCount; await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS))) {
    const text = await fetch(`${form.dataset.url}/findings`).then((response) => response.ok && response.text()).catch(() => null);
    if (!text || pollId !== pollCount) return;
    const check = JSON.parse(text);
    if (text !== previousText) showFindings(check);
    previousText = text;
    if (!check.is_running) return;
  }
}

async function runAction({ action, confirm: confirmation, warning }) {
  const question = confirmation ?? (isPlayable && !hasPassedCheck && warning);
  if (isActionRunning || (question && !confirm(question))) return;
  isActionRunning = form.inert = true;
  const result = await saveForm(action);
  if (!result) return (isActionRunning = form.inert = false);
  const url = new URL(result.location, location);
  if (["add_answer", "add_side_question"].includes(action)) sessionStorage.setItem("focus last group", "true");
  if (url.search === location.search && url.pathname === location.pathname) location.reload();
  else location.assign(url);
}

document.addEventListener("click", async (event) => {
  const [button, link] = [event.target.closest("[data-action]"), event.target.closest("a[href]")];
  // The second click of a double click may arrive after the next page has loaded.
  if (button && event.detail < 2) runAction(button.dataset);
  if (link && editCount !== savedEditCount && saveError.hidden && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    if (await saveForm()) location.assign(link.href);
  }
});
form.addEventListener("input", recordEdit);
form.addEventListener("submit", (event) => event.preventDefault());
trialHooks.saveDraft = saveForm;
restoreUnsavedValues();
pollFindings();
if (sessionStorage.getItem("focus last group")) {
  sessionStorage.removeItem("focus last group");
  history.scrollRestoration = "manual";
  form.querySelector("section:last-of-type textarea")?.focus();
}
