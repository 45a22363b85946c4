// Runs today's practice as consecutive lessons, and shows their combined summary. The server plans each part.

import { createCorrection, createPracticeWord } from "./dialogue.js";
import { createBilingualText, createButton, createElement } from "./dom.js";
import { createGoalList, createPracticeFigures } from "./goals.js";
import { createSceneReplayActions } from "./playback-screen.js";
import { isPlaying, playClip } from "./sound.js";
import { translate } from "./translations.js";

const PART_TYPES = ["review", "scene", "talk"];
const READING_DELAY_MS = 3000; // the least time for which a typed part's last reply is displayed
const PLAYBACK_POLL_INTERVAL_MS = 200;

export class DailyPractice {
  // `state.part` is the earliest part still to run. `state.results` has the metadata and summary of each ended part.
  constructor(app, state, showScreen) {
    Object.assign(this, { app, showScreen, state: state ?? { part: null, results: [], hasEnded: false, isStopped: false } });
  }

  get startOptions() {
    return { part: this.state.part };
  }

  async run() {
    this.#saveRoute();
    if (!this.state.hasEnded) this.app.startLesson(null, { practice: this });
    else if (await this.app.refreshUser()) this.showScreen(() => this.#createSummaryScreen());
  }

  // The position advances with a part's last turn, so that a reload during the closing lines does not repeat the part.
  handleMessage(lesson, message) {
    const { state } = this;
    if (message.type === "lesson") {
      // A reconnect continues only a review without its stored turns. Anything else is a new lesson.
      if (message.activity !== "review" && !message.stored_turns.length) lesson.turns = [];
      state.part = message.activity;
    } else if (message.summary && (message.is_final || message.is_save_unconfirmed)) {
      const { activity, scene, title } = lesson.metadata;
      state.results = [...state.results.filter((result) => result.activity !== activity), { activity, scene, title, summary: message.summary, metadata: lesson.metadata, lastTurn: message }];
      state.part = PART_TYPES[PART_TYPES.indexOf(activity) + 1];
      state.isStopped = message.mode === "stopped";
      state.hasEnded = state.isStopped || !state.part;
    } else return;
    this.#saveRoute();
  }

  // Starts the next part when the last reply of `lesson` has played, unless the learner has left the screen.
  finishPart(lesson) {
    const runWhenIdle = () => lesson.screen.root.isConnected && (isPlaying() ? setTimeout(runWhenIdle, PLAYBACK_POLL_INTERVAL_MS) : this.run());
    if (this.state.hasEnded) this.run();
    else setTimeout(runWhenIdle, lesson.isSpoken ? 0 : READING_DELAY_MS);
  }

  createPartList(activity) {
    return createElement("ol.practice-parts", { "aria-label": translate("today") },
      PART_TYPES.map((type) => createElement("li", { "aria-current": type === activity && "step" }, translate(`part_${type}`))));
  }

  #saveRoute() {
    sessionStorage.route = JSON.stringify({ practice: this.state });
  }

  #createSummaryScreen() {
    const { app, state: { results, isStopped } } = this;
    const corrections = results.flatMap(({ summary }) => summary.corrections), words = results.flatMap(({ summary }) => summary.words);
    const sceneResult = results.find(({ activity }) => activity === "scene");
    const createResultRow = ({ title, summary }) => {
      const statusKey = summary.mastered ? "mastered" : summary.finished && "finished";
      return createElement("div.row", {}, createBilingualText("strong", title), statusKey && createElement(`span.badge.${statusKey}`, {}, translate(statusKey)));
    };
    return createElement("section.narrow", {},
      createElement("div.card.practice-summary", {},
        createElement("h1", {}, translate(isStopped ? "summaryStopped" : "todayDone")),
        results.map(createResultRow),
        createElement("div.figures", {}, createPracticeFigures(app.currentUser)),
        createElement("div.actions", {},
          createElement("button.primary", { type: "button", autofocus: true, onclick: app.showHome }, translate("back")),
          createButton("", app.showProgress, translate("progress")))),
      sceneResult && [createGoalList(app.currentUser, sceneResult.scene), createSceneReplayActions(app, sceneResult)],
      corrections.length > 0 && [createElement("h2", {}, translate("remember")), corrections.map((correction) => createCorrection(correction, correction, playClip))],
      words.length > 0 && [createElement("h2", {}, translate("hardWords")), words.map((word) => createPracticeWord(word, playClip))]);
  }
}
