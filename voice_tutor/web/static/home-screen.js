// The home screen: today's practice, the other activities, and the scenes by track.

import { createAssignmentList } from "./assignments.js";
import { createBilingualText, createButton, createElement, createIcon, createIllustration } from "./dom.js";
import { createPracticeFigures } from "./goals.js";
import { addSceneActions, createOwnSceneForm } from "./own-scene.js";
import { createPlacementCard } from "./placement.js";
import { createHeading, createRecordingNotice, getDueCount } from "./screens.js";
import { microphone } from "./sound.js";
import { hasTranslation, translate } from "./translations.js";

export function createHomeScreen(app) {
  const { currentUser, kioskConfig } = app, dueCount = getDueCount(app);
  const reviewCard = dueCount && createCard("review", () => app.startLesson(null),
    createElement("span.badge.toDo", {}, translate("due", dueCount)),
    createElement("strong", {}, translate("review")),
    createElement("span.soft", {}, currentUser.due > kioskConfig.cards_per_review && translate("reviewBatch", kioskConfig.cards_per_review)));
  const talkCard = createCard("talk", app.showTopics, createElement("strong", {}, translate("talk")), createElement("span.soft", {}, translate("talkPitch")));
  // The server sorts unfinished and assigned scenes first, and the others by track and level.
  const getGroupKey = (scene) => `track_${scene.unfinished || scene.to_do ? "pending" : (scene.track ?? "other")}`;
  const groups = [...new Set(currentUser.scenes.map(getGroupKey))].map((key) => ({
    key,
    heading: createElement("h2", { tabindex: -1 }, translate(key)),
    cards: currentUser.scenes.filter((scene) => getGroupKey(scene) === key).map((scene) => createSceneCard(app, scene)),
  }));
  const createGroupLink = ({ key, heading }) => createButton(".small", () => { heading.scrollIntoView(); heading.focus(); }, translate(key));
  return createElement("section", {},
    createHeading(translate("choose"),
      !microphone.isOpen && createButton("", () => app.showMicrophoneCheck(), createIcon("microphone"), translate("useMicrophone")),
      createButton("", app.showProgress, translate("progress"))),
    createElement("div.today.card", {},
      createButton(".primary", () => app.startPractice(), createIcon("play"),
        createElement("span", {}, createElement("strong", {}, translate("today")), createElement("small", {}, translate("todayPitch")))),
      createElement("div.figures", {}, createPracticeFigures(currentUser)),
      microphone.isOpen && createRecordingNotice(app)),
    createAssignmentList(app),
    reviewCard,
    createElement("div.actions.track-links", {}, groups.map(createGroupLink)),
    createElement("div.scenes", {}, talkCard, createPlacementCard(app), groups.map(({ heading, cards }) => [heading, cards])),
    createOwnSceneForm(app));
}

function createCard(name, onclick, ...children) {
  return createElement("button.scene.card", { type: "button", "data-scene": name, onclick }, createIllustration(name), children);
}

function createSceneCard(app, scene) {
  const statusKey = scene.unfinished ? "unfinished" : scene.to_do ? "toDo" : scene.result;
  return addSceneActions(app, scene, createCard(scene.id, () => app.startLesson(scene.id),
    createElement("span.badges", {},
      scene.level && createElement("span.badge.scene-level", {}, scene.level),
      hasTranslation(statusKey) && createElement(`span.badge.${statusKey}`, {}, translate(statusKey))),
    createBilingualText("strong", scene.title),
    createElement("span.soft", { lang: "en" }, scene.targets.join(" · "))));
}
