// Plays back the last scene's dialogue line by line, and offers the ways to practise that scene again.

import { createButton, createElement, createIcon } from "./dom.js";
import { fetchAudio, microphone, playBuffer, stopPlayback } from "./sound.js";
import { translate } from "./translations.js";

const MIN_READING_TIME_MS = 1200;
const READING_TIME_PER_CHARACTER_MS = 50;

// `lesson` is the ended scene whose summary is shown.
export function createSceneReplayActions(app, lesson) {
  return [createElement("h2", {}, translate("moreWays")), createElement("div.actions", {},
    createButton("", () => app.showPlayback(lesson), createIcon("play"), translate("playBack")),
    microphone.isOpen && createButton("", () => app.startLesson(null, { finishedLesson: lesson, isShadowing: true }), createIcon("microphone"), translate("shadow")),
    createButton("", () => app.startLesson(lesson.scene, { shouldRestart: true, isTextHidden: true }), createIcon("speaker"), translate("hideText")))];
}

export class PlaybackScreen {
  #index = 0; // of the line that is playing, or that plays next
  #run = null; // identifies the running playback loop

  // `lines` is null if the server no longer has the scene.
  constructor(app, lesson, lines) {
    Object.assign(this, { app, lesson, lines: lines ?? [] });
  }

  render() {
    const getSpeaker = ({ line_type }) => ({ own: translate("you"), role: this.lesson.metadata.role })[line_type] ?? translate("coach");
    this.items = this.lines.map((line, index) => createElement("li", {},
      createButton(line.line_type === "own" ? ".bubble.you" : ".bubble.tutor", () => this.playFrom(index),
        createElement("small.label", {}, getSpeaker(line), !line.has_audio && ` · ${translate("noRecording")}`),
        createElement("span", { lang: "en" }, line.text))));
    this.toggle = createElement("button.primary", { type: "button", autofocus: true, onclick: () => (this.#run ? this.stop() : this.playFrom(this.#index)) });
    this.#update();
    return createElement("section.narrow.playback", {},
      createElement("div.heading", {},
        createElement("h1", {}, translate("playbackTitle")),
        createElement("div.actions", {}, this.lines.length > 0 && this.toggle, createButton("", () => this.app.showSummary(this.lesson), translate("backToSummary")))),
      this.lines.length ? createElement("ol", {}, this.items) : createElement("p.card", {}, translate("playbackUnavailable")));
  }

  async playFrom(startIndex) {
    stopPlayback();
    const run = (this.#run = Symbol());
    const fetchLineAudio = (index) => this.lines[index]?.has_audio && fetchAudio(`playback/${index}`).catch(() => null);
    let nextAudio = fetchLineAudio(startIndex);
    for (this.#index = startIndex; this.#index < this.lines.length; this.#index++) {
      this.#update();
      this.items[this.#index].scrollIntoView({ block: "nearest" });
      this.app.recordActivity();
      const buffer = await nextAudio;
      if (run !== this.#run) return;
      nextAudio = fetchLineAudio(this.#index + 1);
      const readingTimeMs = Math.max(MIN_READING_TIME_MS, READING_TIME_PER_CHARACTER_MS * this.lines[this.#index].text.length);
      await (buffer ? playBuffer(buffer) : new Promise((resolve) => setTimeout(resolve, readingTimeMs)));
      if (run !== this.#run) return;
    }
    this.#index = 0;
    this.stop();
  }

  stop() {
    this.#run = null;
    stopPlayback();
    this.#update();
  }

  #update() {
    this.toggle.textContent = translate(this.#run ? "stopPlayback" : "startPlayback");
    this.items.forEach((item, index) => { item.ariaCurrent = this.#run && index === this.#index ? "true" : null; });
  }
}
