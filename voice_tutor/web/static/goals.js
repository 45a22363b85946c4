// The days practised and the can-do goals, for the home, progress and practice summary screens.

import { createBilingualText, createElement, createIcon } from "./dom.js";
import { translate } from "./translations.js";

export function createStatistic(value, labelKey) {
  return createElement("div.figure", {}, createElement("b", {}, String(value)), translate(labelKey, value));
}

export function createPracticeFigures({ days_practised: dayCount, can_do: goals }) {
  return [createStatistic(dayCount, "daysPractised"), createStatistic(`${goals.filter((goal) => goal.reached).length} / ${goals.length}`, "goalsReached")];
}

// Lists the reached goals, then the other goals of the scenes that were played. `sceneId` limits both to one scene.
export function createGoalList({ can_do: allGoals, scenes, language }, sceneId) {
  const playedIds = scenes.filter((scene) => scene.result !== "not tried").map((scene) => scene.id);
  const goals = allGoals.filter((goal) => playedIds.includes(goal.scene) && goal.scene === (sceneId ?? goal.scene));
  const createList = (isReached) => goals.some((goal) => goal.reached === isReached) && [
    !isReached && createElement("h3.label", {}, translate("openGoals")),
    createElement(isReached ? "ul.reached" : "ul.soft", {}, goals.filter((goal) => goal.reached === isReached).map((goal) =>
      createElement("li", {}, isReached && createIcon("tick"), createBilingualText("span", { en: goal.goal, native: language === "zh" && goal.goal_zh }))))];
  return [
    createElement("h2", {}, translate("canDo")),
    createElement("div.card.goals", {}, createList(true), createList(false), createElement("small.soft", {}, translate("canDoHint")))];
}
