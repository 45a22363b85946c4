// The form that has the language model draft a scene, and the button that keeps or deletes such a scene.

import { createBilingualText, createButton, createElement, setChildren } from "./dom.js";
import { translate } from "./translations.js";

const ACTIVITY_INTERVAL_MS = 1000;

export function createOwnSceneForm(app) {
  const input = createElement("input", { name: "about", required: true, maxlength: 300, autocomplete: "off", placeholder: translate("aboutExample") });
  const submitButton = createElement("button.primary", {}, translate("aboutStart"));
  const status = createElement("div.actions", { role: "status" });
  const form = createElement("form.card.own-scene", { onsubmit }, createElement("label", {}, translate("about"), input), submitButton, status);

  async function onsubmit(event) {
    event.preventDefault();
    input.disabled = submitButton.disabled = true;
    setChildren(status, translate("aboutWait"));
    // Waiting is not idleness. Leaving the screen cancels the request.
    const controller = new AbortController();
    const timer = setInterval(() => (form.isConnected ? app.recordActivity() : controller.abort()), ACTIVITY_INTERVAL_MS);
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ about: input.value }), signal: controller.signal };
    const response = await fetch("/api/drafts", request).catch(() => null);
    const result = response?.ok ? await response.json().catch(() => ({})) : {};
    clearInterval(timer);
    if (result.scene) await app.refreshUser();
    if (!form.isConnected) return;
    input.disabled = submitButton.disabled = false;
    if (result.scene) app.startLesson(result.scene);
    else if (result.nearest) setChildren(status, `${translate(`about_${result.reason}`)} ${translate("aboutNearest")}`, createNearestButton(app, result.nearest));
    else if (response?.status === 401) app.resetToSignIn();
    else setChildren(status, translate({ 400: "aboutInvalid", 429: "about_quota" }[response?.status] ?? "unreachable"));
  }

  return form;
}

function createNearestButton(app, { scene, topic, title }) {
  return createButton("", () => (scene ? app.startLesson(scene) : app.startTalk({ subject: topic })), createBilingualText("span", title));
}

export function isSceneKept(app, sceneId) {
  return app.currentUser.scenes.some((scene) => scene.id === sceneId && scene.is_kept);
}

// Returns undefined unless `sceneId` was drafted for this learner.
export function createKeepButton(app, sceneId) {
  const getScene = () => app.currentUser?.scenes.find((scene) => scene.id === sceneId);
  if (!getScene()?.is_own) return;
  const getLabel = () => translate(getScene().is_kept ? "deleteScene" : "keepScene");
  const button = createButton("", async () => {
    const wasKept = getScene().is_kept;
    button.disabled = true;
    const status = await app.postJson(wasKept ? "drafts/delete" : "drafts/keep", { scene: sceneId });
    button.disabled = false;
    if (status !== 204) button.textContent = translate(status === 409 ? "tooManyScenes" : "tryAgain");
    else if (wasKept) app.showHome();
    else if (await app.refreshUser()) button.replaceWith(createElement("span.badge.finished", { role: "status" }, translate("sceneKept")));
  }, getLabel());
  return button;
}

// Adds the keep or delete button below `card`, if `scene` was drafted for this learner.
export function addSceneActions(app, scene, card) {
  return scene.is_own ? createElement("div.own-scene-card", {}, card, createKeepButton(app, scene.id)) : card;
}
