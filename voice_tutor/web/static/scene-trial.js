// Runs the typed conversation in which a teacher tries a scene.

import { createElement, setChildren } from "./dom.js";

const [panel, startButton, form, log, facts, goal, errorElement] = ["", "-start", "-form", "-log", "-facts", "-goal", "-error"].map((suffix) => document.getElementById(`trial${suffix}`));
// `saveDraft` resolves to whether the server has the editor's latest values.
export const trialHooks = { saveDraft: async () => true };
let trialId = "";
let isBusy = false;

async function runTurn(text) {
  const body = new URLSearchParams(text ? { trial_id: trialId, text } : {});
  const turn = await fetch(panel.dataset.url, { method: "POST", body }).then((response) => response.json()).catch(() => ({ message: panel.dataset.offline }));
  errorElement.textContent = turn.message ?? "";
  if (turn.message) return;
  if (text) log.append(createElement("p.learner", {}, text));
  else log.replaceChildren();
  log.append(createElement("p", {}, turn.lines.join(" ") || "…"));
  setChildren(facts, turn.facts.map((fact) => createElement("li", {}, fact)));
  [trialId, goal.textContent, form.hidden] = [turn.trial_id, turn.goal, turn.has_ended];
  form.reset();
  form.elements.text.focus();
  log.scrollTop = log.scrollHeight;
}

startButton.addEventListener("click", async () => {
  if (isBusy) return;
  [isBusy, startButton.textContent] = [true, startButton.dataset.busy];
  if (await trialHooks.saveDraft()) await runTurn("");
  [isBusy, startButton.textContent] = [false, startButton.dataset.restart];
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = form.elements.text.value.trim();
  if (isBusy || !text) return;
  isBusy = true;
  await runTurn(text);
  isBusy = false;
});
