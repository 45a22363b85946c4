// Entry point of the learner app: screen navigation and the sign-in session.

import { DailyPractice } from "./daily-practice.js";
import { createElement, illustrationNames, setChildren } from "./dom.js";
import { createHomeScreen } from "./home-screen.js";
import { startIdleMonitor } from "./idle.js";
import { Lesson } from "./lesson.js";
import { PlaybackScreen } from "./playback-screen.js";
import { createMicrophoneCheckScreen, createProgressScreen, createSummaryScreen } from "./screens.js";
import { createSettingsScreen } from "./settings-screen.js";
import { createSignInScreen } from "./sign-in-screen.js";
import { microphone, resumeAudioContext } from "./sound.js";
import { createTopicScreen } from "./talk-screens.js";
import { getLanguage, getLanguageTag, setLanguage, translate } from "./translations.js";

const RETRY_DELAY_MS = 2000;
const RENEW_DELAY_MS = 2000;
const getElementById = (id) => document.getElementById(id);
// All tabs share one session, so they broadcast sign-in changes and activity to each other.
const tabChannel = new BroadcastChannel("learner");
let renderScreen, disposeScreen, idleMonitor;

const app = {
  kioskConfig: null,
  currentUser: null,

  async postJson(path, body = {}) {
    const headers = { "content-type": "application/json" };
    const response = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => null);
    return response?.status ?? 0;
  },

  // Keeps the cached `currentUser` if the server is unreachable.
  async refreshUser() {
    const response = await fetch("/api/me").catch(() => null);
    if (response?.ok) app.currentUser = await response.json();
    else if (response?.status === 401 && app.currentUser) app.resetToSignIn();
    if (app.currentUser?.is_pinless_profile) idleMonitor = idleMonitor?.stop();
    else if (app.currentUser) idleMonitor ??= startIdleMonitor(app, tabChannel);
    return app.currentUser;
  },

  recordActivity: () => idleMonitor?.recordActivity(),

  // `messageKey` is the translation that the sign-in screen then shows.
  async signOut(messageKey) {
    showScreen(() => createElement("section"));
    localStorage.mustSignOut = "yes"; // `startApp` retries if this request fails
    if ((await app.postJson("sign-out")) === 204) localStorage.clear();
    tabChannel.postMessage("changed");
    app.resetToSignIn(messageKey);
  },

  // Reloads the page after the session ends, which clears the learner's data from memory.
  resetToSignIn(messageKey = "signedOut") {
    showScreen(() => createElement("section"));
    sessionStorage.clear();
    if (app.currentUser) Object.assign(sessionStorage, { left: messageKey, language: getLanguage() });
    app.currentUser = null;
    location.replace("/");
  },

  onSignedIn() {
    if (sessionStorage.isLanguageChosen) app.postJson("page-language", { language: getLanguage() });
    else setLanguage(app.currentUser.page_language);
    localStorage.clear();
    sessionStorage.clear();
    tabChannel.postMessage("changed");
    app.showMicrophoneCheck(app.currentUser.is_pinless_profile);
  },

  onInputModeChosen() {
    sessionStorage.inputMode = microphone.isOpen ? "voice" : "text";
    restoreRoute();
  },

  showTopics: () => showScreen(() => createTopicScreen(app), { name: "topics" }),
  showMicrophoneCheck: (shouldAutoContinue) => showScreen(() => createMicrophoneCheckScreen(app, shouldAutoContinue)),
  showHome: async () => (await app.refreshUser()) && showScreen(() => createHomeScreen(app), { name: "home" }),
  showProgress: async () => (await app.refreshUser()) && showScreen(() => createProgressScreen(app), { name: "progress" }),

  async showSettings() {
    const settings = (await app.refreshUser()) && (await fetchJson("settings"));
    if (settings) showScreen(() => createSettingsScreen(app, settings), { name: "settings" });
  },

  async showSummary(lesson) {
    if (lesson.practice) return lesson.practice.finishPart(lesson);
    const { scene, talk } = lesson;
    if (!scene && !talk && !(await app.refreshUser())) return; // a review's summary shows how many items are still due
    showScreen(() => createSummaryScreen(app, lesson), { name: "summary", scene, talk });
  },

  async showPlayback(lesson) {
    const playback = new PlaybackScreen(app, lesson, await fetchJson("playback"));
    showScreen(() => playback.render(), null, () => playback.stop());
    playback.playFrom(0);
  },

  // A null `scene` starts the review. `options` are those of `Lesson`.
  startLesson(scene, options = {}) {
    const lesson = new Lesson(app, scene, options);
    const route = options.finishedLesson || options.practice ? null : { name: "lesson", scene, talk: options.talk && { subject: options.talk.subject, is_placement: options.talk.is_placement }, isTextHidden: options.isTextHidden };
    showScreen(() => lesson.render(), route, () => lesson.close());
    lesson.connect();
  },

  // `state` is that of a `DailyPractice` before a reload.
  startPractice: (state) => new DailyPractice(app, state, showScreen).run(),

  // `talk` has the conversation's `subject` and `corrections`.
  startTalk: (talk) => app.startLesson(null, { talk }),
};

// `route` is stored for `restoreRoute`. A screen without one keeps the stored route.
function showScreen(render, route, dispose) {
  if (route) sessionStorage.route = JSON.stringify(route);
  disposeScreen?.();
  [renderScreen, disposeScreen] = [render, dispose];
  if (app.currentUser && !history.state) history.pushState("inside", ""); // the Back button returns to the scene list
  rerender();
  window.scrollTo(0, 0);
  (document.querySelector("[autofocus]") ?? getElementById("screen")).focus({ preventScroll: true });
}

function rerender() {
  document.documentElement.lang = getLanguageTag();
  getElementById("language").textContent = translate("otherLanguage");
  getElementById("who").textContent = app.currentUser?.is_guest ? translate("guestName") : (app.currentUser?.learner ?? "");
  Object.assign(getElementById("sign-out"), { textContent: translate("signOut"), hidden: !app.currentUser });
  Object.assign(getElementById("settings"), { textContent: translate("settings"), hidden: !app.currentUser });
  setChildren(getElementById("screen"), renderScreen());
}

async function fetchJson(path) {
  const response = await fetch(`/api/${path}`).catch(() => null);
  return response?.ok ? response.json() : null;
}

// Shows the screen that was open before a reload, or else the home screen.
async function restoreRoute() {
  const { name, scene, talk, isTextHidden, practice } = JSON.parse(sessionStorage.route ?? "{}");
  if (practice) return app.startPractice(practice);
  if (name === "lesson") return talk ? app.startTalk(talk) : app.startLesson(scene, { isTextHidden });
  const summary = name === "summary" && (await fetchJson("summary"));
  if (summary) return app.showSummary({ metadata: summary.metadata, lastTurn: summary.last_turn, advice: summary.advice, scene, talk });
  return ({ progress: app.showProgress, settings: app.showSettings, topics: app.showTopics }[name] ?? app.showHome)();
}

function toggleLanguage() {
  setLanguage(getLanguage() === "zh" ? "en" : "zh");
  if (app.currentUser) app.postJson("page-language", { language: getLanguage() });
  else Object.assign(sessionStorage, { language: getLanguage(), isLanguageChosen: "yes" });
  rerender();
}

async function startApp() {
  setLanguage(sessionStorage.language);
  const response = await fetch("/api/kiosk").catch(() => null);
  if (!response?.ok) {
    showScreen(() => createElement("p.banner", {}, translate("offline")));
    return setTimeout(startApp, RETRY_DELAY_MS);
  }
  app.kioskConfig = await response.json();
  for (const name of app.kioskConfig.illustrations) illustrationNames.add(name);
  // sessionStorage survives a reload, so a missing flag means that the last tab was closed.
  if (localStorage.pageClosed && !sessionStorage.pageClosed) localStorage.mustSignOut = "yes";
  if (localStorage.mustSignOut && (await app.postJson("sign-out")) === 204) localStorage.clear();
  if (!localStorage.mustSignOut && (await app.refreshUser())) {
    renewSignIn();
    setLanguage(app.currentUser.page_language);
    if (sessionStorage.inputMode === "text") restoreRoute();
    else app.showMicrophoneCheck(sessionStorage.inputMode === "voice" || app.currentUser.is_pinless_profile);
  } else showScreen(() => createSignInScreen(app));
}

// Closing a tab ends the session within seconds, unless a reload or another tab renews it.
function reportPageClosed() {
  if (!app.currentUser) return;
  localStorage.pageClosed = sessionStorage.pageClosed = "yes";
  navigator.sendBeacon("/api/page-closed");
}

// RENEW_DELAY_MS lets the closing page's beacon reach the server first.
function renewSignIn() {
  localStorage.removeItem("pageClosed");
  setTimeout(() => app.postJson("touch"), RENEW_DELAY_MS);
}

getElementById("language").onclick = toggleLanguage;
getElementById("settings").onclick = app.showSettings;
getElementById("sign-out").onclick = () => app.signOut();
for (const eventName of ["click", "keyup"]) addEventListener(eventName, resumeAudioContext, { capture: true });
tabChannel.addEventListener("message", ({ data }) => data === "changed" && app.currentUser && app.resetToSignIn());
addEventListener("pagehide", reportPageClosed);
addEventListener("storage", ({ key, newValue }) => key === "pageClosed" && newValue && app.currentUser && renewSignIn());
addEventListener("popstate", () => app.currentUser && app.showHome());
addEventListener("pageshow", (event) => event.persisted && location.reload());
startApp();
