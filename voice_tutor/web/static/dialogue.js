// Renders a lesson's turns: transcripts, subtitles and corrections.

import { createBilingualText, createButton, createDiff, createElement, createIcon } from "./dom.js";
import { translate } from "./translations.js";
import { createTappableText } from "./word-lookup.js";

function createPlayButtons(clips, replayClip) {
  const createPlayButton = (clipName, labelKey) => clipName && createButton(".small", () => replayClip(clipName), createIcon("play"), translate(labelKey));
  return createElement("div.actions", {}, createPlayButton(clips.learner_clip, "ownVoice"), createPlayButton(clips.reference_clip, "modelVoice"));
}

export function createCorrection(correction, clips, replayClip) {
  return createElement("div.correction", {},
    correction && [createElement("small.label", {}, translate("better")), createDiff(correction.changes), ...correction.explanations.map((explanation) => createBilingualText("p.soft", explanation))],
    createPlayButtons(clips, replayClip));
}

export function createPracticeWord(practiceWord, replayClip) {
  const parts = practiceWord.phrase.split(/([\p{L}'-]+)/u).map((part) => (part === practiceWord.word ? createElement("mark", {}, part) : part));
  return createElement("div.correction.word", {}, createElement("p.difference", { lang: "en" }, parts), practiceWord.tip && createBilingualText("p.soft", practiceWord.tip), createPlayButtons(practiceWord, replayClip));
}

// Returns a button that replaces itself with `children`. The focus moves to them, so a screen reader reads them.
function createRevealButton(...children) {
  const content = createElement("span", { tabindex: -1 }, children);
  return createButton(".small.reveal", ({ currentTarget }) => {
    currentTarget.replaceWith(content);
    content.focus({ preventScroll: true });
  }, translate("reveal"));
}

export function createTurnElement(turn, role, replayClip, isTextHidden) {
  // A turn that pauses the lesson stays visible, because it may be advice for a learner in distress.
  const wrapText = isTextHidden && turn.mode !== "paused" ? createRevealButton : (...children) => children;
  const isButtonCommand = /^\[\w+\]$/.test(turn.learner_text ?? "");
  const placeholderText = turn.silent ? translate("silent") : turn.unclear && translate("unclear");
  const lines = turn.lines.map(([lineType, text]) => [createElement(`span.${lineType}`, {}, createTappableText(text)), " "]);
  return createElement("div.turn", {},
    !isButtonCommand && (placeholderText || turn.learner_text) && createElement(`p.bubble.you${placeholderText ? ".soft" : ""}`, {}, createElement("small.label", {}, translate("you")), placeholderText || wrapText(createElement("span", { lang: "en" }, turn.learner_text))),
    (turn.correction || turn.reference_clip) && createCorrection(turn.correction, turn, replayClip),
    createElement("p.bubble.tutor", {},
      createElement("small.label", { lang: "en" }, role),
      wrapText(
        createElement("span.subtitles", { lang: "en" }, lines),
        createElement("span.no-subtitles.soft", {}, translate("hiddenLine")),
        turn.help && createElement("small.native", {}, turn.help))));
}
