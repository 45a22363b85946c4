// Makes English words tappable, and shows a tapped word's dictionary entry in a popover.

import { createButton, createElement, createIcon, setChildren } from "./dom.js";
import { translate } from "./translations.js";

const CONTEXT_LENGTH = 100; // characters on each side of the tapped word
const POPOVER_MARGIN_PX = 8;

export function createTappableText(text) {
  const parts = text.split(/(\p{Script=Latin}+(?:['’]\p{Script=Latin}+)*)/u);
  return createElement("span", {}, parts.map((part, index) => (index % 2 ? createElement("span.tappable", {}, part) : part)));
}

// An entry without a definition has only its Chinese, which is then shown in any `language`.
export function createEntryContent(entry, language) {
  return [
    createElement("h3", {}, createElement("span", { lang: "en" }, entry.word), " ", (language === "zh" || !entry.definition) && createElement("span.soft", { lang: "zh-Hans" }, entry.chinese)),
    entry.definition && createElement("p", { lang: "en" }, entry.definition),
    entry.example && createElement("p.example", { lang: "en" }, entry.example)];
}

export class WordPopover {
  root = createElement("div.card.dictionary-entry", { popover: "auto", "aria-live": "polite" });
  #wordElement; // of the latest tap

  constructor(lesson) {
    this.lesson = lesson;
  }

  async showWord(wordElement) {
    const { lesson, root } = this, bounds = wordElement.getBoundingClientRect();
    this.#wordElement = wordElement;
    const response = await requestEntry(wordElement, lesson.metadata.scene);
    const entry = response?.ok && (await response.json());
    if (response?.status === 401) return lesson.app.resetToSignIn();
    if (this.#wordElement !== wordElement || !root.isConnected) return;
    const errorKey = { 404: "unknownWord", 429: "daily_cap" }[response?.status] ?? "unreachable";
    setChildren(root, entry
      ? [createEntryContent(entry, lesson.app.currentUser.language), createElement("div.actions", {}, createButton(".small", () => lesson.replayClip(entry.clip), createIcon("play"), translate("listen")), entry.is_saved && createElement("small.soft", {}, translate("wordSaved")))]
      : createElement("p", {}, translate(errorKey, wordElement.textContent)));
    root.togglePopover(true);
    const topBelow = bounds.bottom + POPOVER_MARGIN_PX;
    root.style.top = `${topBelow + root.offsetHeight < innerHeight ? topBelow : Math.max(0, bounds.top - POPOVER_MARGIN_PX - root.offsetHeight)}px`;
    root.style.left = `${Math.min(bounds.left, innerWidth - root.offsetWidth - POPOVER_MARGIN_PX)}px`;
    if (entry) lesson.playClipWhenIdle(entry.clip, () => this.#wordElement === wordElement && root.matches(":popover-open"));
  }
}

function requestEntry(wordElement, scene) {
  const nodes = [...wordElement.parentElement.childNodes], index = nodes.indexOf(wordElement);
  const getCodePoints = (...range) => [...nodes.slice(...range).map((node) => node.textContent).join("")];
  const prefix = getCodePoints(0, index).slice(-CONTEXT_LENGTH);
  const body = JSON.stringify({ text: [...prefix, ...getCodePoints(index).slice(0, CONTEXT_LENGTH)].join(""), offset: prefix.length, scene });
  return fetch("/api/words", { method: "POST", headers: { "content-type": "application/json" }, body }).catch(() => null);
}
