// The microphone check, summary and progress screens.

import { createBilingualText, createButton, createDiff, createElement, setChildren, createIcon, createIllustration } from "./dom.js";
import { createCorrection, createPracticeWord } from "./dialogue.js";
import { createGoalList, createPracticeFigures, createStatistic } from "./goals.js";
import { createLessonFileForm } from "./lesson-file.js";
import { createKeepButton, isSceneKept } from "./own-scene.js";
import { createPlacementResult } from "./placement.js";
import { createSceneReplayActions } from "./playback-screen.js";
import { closeMicrophone, isAudioRunning, microphone, openMicrophone, playClip } from "./sound.js";
import { createFactList } from "./talk-screens.js";
import { hasTranslation, translate } from "./translations.js";
import { createEntryContent } from "./word-lookup.js";

const MIN_SPEECH_LEVEL = 0.4;
const SILENCE_WARNING_DELAY_MS = 6000;
const SMALL_CHART_BAR_COUNT = 5;

// If `shouldAutoContinue`, the screen is left as soon as the microphone and the audio output work.
export function createMicrophoneCheckScreen(app, shouldAutoContinue) {
  const status = createElement("p.status", { role: "status" }, translate("checkAsk"));
  const meter = createElement("progress.level", { value: 0, "aria-label": translate("microphoneLevel") });
  const actions = createElement("div.actions");
  const typeInsteadButton = createButton("", () => { closeMicrophone(); app.onInputModeChosen(); }, createIcon("keyboard"), translate("typeInstead"));
  const screen = createElement("section.check.card", {}, createElement("div.orb", {}, createIcon("microphone")), createElement("h1", {}, translate("checkTitle")), status, meter, actions, createRecordingNotice(app));

  async function startMicrophoneCheck() {
    setChildren(actions, typeInsteadButton);
    const errorKey = await openMicrophone();
    // The permission prompt may resolve after the learner has chosen to type instead.
    if (!screen.isConnected) return document.querySelector(".check") || closeMicrophone();
    status.textContent = translate(errorKey ?? "checkSay");
    screen.dataset.state = errorKey ? "fault" : "open";
    setChildren(actions, createButton(".primary", errorKey ? startMicrophoneCheck : app.onInputModeChosen, translate(errorKey ? "tryAgain" : "next")), typeInsteadButton);
    actions.firstChild.focus();
    if (!errorKey) pollLevelMeter(Date.now());
  }

  function pollLevelMeter(startTimeMs) {
    if (!screen.isConnected) return;
    if (shouldAutoContinue && isAudioRunning()) return app.onInputModeChosen();
    meter.value = microphone.level;
    if (microphone.level > MIN_SPEECH_LEVEL) screen.dataset.state = "heard";
    const isQuiet = Date.now() - startTimeMs > SILENCE_WARNING_DELAY_MS;
    const statusText = translate(screen.dataset.state === "heard" ? "checkHeard" : !isAudioRunning() ? "checkTap" : isQuiet ? "checkQuiet" : "checkSay");
    if (status.textContent !== statusText) status.textContent = statusText;
    setTimeout(pollLevelMeter, 60, startTimeMs);
  }

  startMicrophoneCheck();
  return screen;
}

export function createRecordingNotice({ currentUser }) {
  return createElement("p.soft", {}, currentUser.recording_days ? translate(currentUser.is_pinless_profile ? "recordedLocally" : "recorded", currentUser.recording_days) : translate("notRecorded"));
}

export function createSummaryScreen(app, lesson) {
  const { metadata, lastTurn, advice, scene, talk } = lesson, { summary } = lastTurn;
  const title = summary.mastered ? "summaryMastered" : summary.finished || talk ? "summaryDone" : "summaryStopped";
  const isStoppedScene = Boolean(scene) && lastTurn.mode === "stopped";
  const remainingCount = !scene && !talk && getDueCount(app);
  return createElement("section.narrow", {},
    createElement("div.result.card", {},
      createIllustration(metadata.scene),
      createElement("div", {},
        createElement("h1", {}, translate(title)),
        createBilingualText("p.soft", metadata.title),
        createElement("div.figures", {}, createStatistic(summary.answers, "answered"), createStatistic(summary.corrections.length, "toRemember")),
        isStoppedScene && createElement("p", {}, translate("placeKept")),
        remainingCount && createElement("p", {}, translate("reviewRemaining", remainingCount)),
        createElement("div.actions", {},
          createElement("button.primary", { type: "button", autofocus: true, onclick: app.showHome }, translate("back")),
          remainingCount && createButton("", () => app.startLesson(null), translate("reviewMore")),
          isStoppedScene && createButton("", () => app.startLesson(scene), translate("unfinished")),
          (scene || talk) && summary.corrections.length > 0 && createButton("", () => app.startLesson(null), translate("review")),
          talk && createButton("", app.showTopics, translate("talkAgain")),
          !isSceneKept(app, scene) && createKeepButton(app, scene),
          scene && createButton("", () => app.startLesson(scene, { shouldRestart: true }), translate(isStoppedScene ? "startOver" : "playAgain"))))),
    scene && createSceneReplayActions(app, lesson),
    summary.placement && createPlacementResult(summary.placement),
    advice && [createElement("h2", {}, translate("advice")), createElement("p.card", { lang: "en" }, advice)],
    summary.corrections.length > 0 && [createElement("h2", {}, translate("remember")), summary.corrections.map((correction) => createCorrection(correction, correction, playClip))],
    summary.words.length > 0 && [
      createElement("div.heading", {}, createElement("h2", {}, translate("hardWords")), microphone.isOpen && createButton("", () => app.startLesson(null, { finishedLesson: lesson }), createIcon("microphone"), translate("sayAgain"))),
      summary.words.map((word) => createPracticeWord(word, playClip))],
    summary.expressions.length > 0 && [createElement("h2", {}, translate("alsoTry")), summary.expressions.map((text) => createElement("p.card.difference", { lang: "en" }, text))],
    (scene || talk) && summary.answers + summary.corrections.length > 0 && createLessonFileForm(app, metadata.scene));
}

export function createProgressScreen(app) {
  const { currentUser } = app;
  const masteredCount = currentUser.scenes.filter((scene) => scene.result === "mastered").length;
  const errorCards = currentUser.errors.map((entry) => createElement("div.card.error", {},
    createElement("div.row", {}, createBilingualText("h3", entry.name), hasTranslation(`status_${entry.status}`) && createElement(`span.badge.${entry.status}`, {}, translate(`status_${entry.status}`)), createElement("b", {}, `× ${entry.count}`)),
    entry.examples.map(createDiff),
    ...entry.explanations.map((explanation) => createBilingualText("p.soft", explanation))));
  const wordCards = currentUser.saved_words.map((entry) => createElement("div.card.dictionary-entry", {}, createEntryContent(entry, currentUser.language)));
  const metricCards = Object.entries(currentUser.delivery).map(([metricKey, trend]) =>
    createElement("div.card.measure", {}, createStatistic(trend.at(-1)[1], metricKey), trend.length > 1 && createBarChart(trend.slice(-SMALL_CHART_BAR_COUNT))));
  return createElement("section", {},
    createHeading(`${translate("progress")} · ${translate("level", currentUser.level)}`,
      getDueCount(app) && createButton("", () => app.startLesson(null), translate("due", getDueCount(app))),
      createButton(".primary", app.showHome, translate("back"))),
    createElement("div.figures.card", {}, createPracticeFigures(currentUser), createStatistic(currentUser.answered_lessons, "lessons"), createStatistic((currentUser.speaking_s / 60).toFixed(currentUser.speaking_s < 600 ? 1 : 0), "minutes"), createStatistic(currentUser.words, "words"), createStatistic(`${masteredCount} / ${currentUser.scenes.length}`, "scenesMastered")),
    createGoalList(currentUser),
    currentUser.trend.length > 1 && [createElement("h2", {}, translate("trend")), createElement("div.card", {}, createBarChart(currentUser.trend))],
    metricCards.length > 0 && [createElement("h2", {}, translate("speaking")), createElement("div.errors", {}, metricCards)],
    currentUser.hard_words.length > 0 && [createElement("h2", {}, translate("hardWords")), createElement("p.card.difference", { lang: "en" }, currentUser.hard_words.map((entry) => entry.word).join(" · "))],
    createElement("h2", {}, translate("savedWords")),
    wordCards.length ? createElement("div.errors", {}, wordCards) : createElement("p.card.soft", {}, translate("noSavedWords")),
    createFactList(app),
    createLessonFileForm(app),
    createElement("h2", {}, translate("workingOn")),
    errorCards.length ? createElement("div.errors", {}, errorCards) : createElement("p.card.soft", {}, translate("noErrors")));
}

// Practice words are reviewed by voice, so they count only if the microphone is open.
export function getDueCount({ currentUser }) {
  return currentUser.due + currentUser.saved_words_due + (microphone.isOpen ? currentUser.words_due : 0);
}

export function createHeading(title, ...actions) {
  return createElement("div.heading", {}, createElement("h1", {}, title), createElement("div.actions", {}, actions));
}

function createBarChart(trend) {
  const maxValue = Math.max(1, ...trend.map(([, value]) => value));
  // Newest first in the DOM: `.chart` reverses the row, so an overflowing chart starts scrolled to the latest day.
  return createElement("div.chart", { tabindex: 0 }, trend.toReversed().map(([day, value]) => {
    const bar = createElement("i");
    bar.style.height = `${0.2 + (7 * value) / maxValue}rem`;
    return createElement("div", {}, createElement("b", {}, String(value)), bar, createElement("small.soft", {}, day.slice(5)));
  }));
}
