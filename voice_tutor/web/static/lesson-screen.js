// Renders the state of a `Lesson`, and forwards keyboard and button input to it.

import { createTurnElement } from "./dialogue.js";
import { createBilingualText, createButton, createDiff, createElement, setChildren, createIcon, createIllustration } from "./dom.js";
import { createFactsPanel } from "./facts-panel.js";
import { microphone } from "./sound.js";
import { translate, translateServerText } from "./translations.js";
import { createTappableText, WordPopover } from "./word-lookup.js";

const PRIMARY_COMMAND_SHORTCUTS = { again: "Alt+A", slower: "Alt+S", help: "Alt+H", withdraw: "Alt+X" };
const COMMAND_BY_KEY_CODE = { KeyA: "again", KeyS: "slower", KeyF: "faster", KeyH: "help", KeyX: "withdraw", KeyM: "meaning", KeyN: "skip", KeyP: "pause", KeyQ: "stop" };
const SPEAKER_STATE_ICONS = { tutor: "speaker", open: "microphone", learner: "microphone", typing: "keyboard", paused: "pause", starting: "speaker", replaying: "play" };
const SCROLL_MARGIN_PX = 6;
let areSubtitlesVisible = true;

export class LessonScreen {
  #turnElements = new WeakMap(); // reused, so that a screen reader announces each turn once
  #listenerController = new AbortController();

  constructor(lesson) {
    this.lesson = lesson;
    this.root = createElement("section.lesson", { tabindex: -1 });
    // On the window, so that the shortcuts also work while the focus is in the header.
    addEventListener("keydown", (event) => this.root.isConnected && this.#onKeyDown(event), { signal: this.#listenerController.signal });
    this.wordPopover = new WordPopover(lesson);
    this.root.addEventListener("click", ({ target }) => target.matches(".tappable") && this.wordPopover.showWord(target));
    this.input = createElement("input", { maxlength: 1000, autocomplete: "off", autocorrect: "off", spellcheck: "false", lang: "en", enterkeyhint: "send" });
    this.input.oninput = () => lesson.setTyping(this.input.value !== "");
  }

  render() {
    const { lesson } = this, { metadata } = lesson;
    this.#turnElements = new WeakMap();
    this.banner = createElement("div.banner", { role: "status" });
    this.progressBar = createElement("progress.steps", { value: 0, "aria-label": translate("lessonProgress") });
    this.dialogue = createElement("div.dialogue", { role: "log", tabindex: 0 });
    new ResizeObserver(() => this.#scrollDialogue()).observe(this.dialogue);
    this.dialogue.addEventListener("click", ({ target }) => target.matches(".reveal") && this.dialogue.lastChild.contains(document.activeElement) && this.#scrollDialogue());
    this.taskPanel = createElement("div.task");
    this.speakerIndicator = createElement("div.speaker-indicator");
    this.secondaryActions = createElement("div.actions.others");
    this.root.classList.toggle("subtitles-off", !areSubtitlesVisible && !lesson.isTextHidden);
    setChildren(this.root, metadata && this.#createSidebar(metadata), createElement("div.stage.card", {}, this.banner, this.dialogue, metadata && this.#createControls(), this.wordPopover.root));
    this.update();
    return this.root;
  }

  rerender() {
    this.render();
    (this.lesson.isSpoken && !this.input.value ? this.root : this.input).focus({ preventScroll: true });
  }

  dispose() {
    this.#listenerController.abort();
  }

  restoreInput(text) {
    this.input.value ||= text;
  }

  update() {
    const { lesson } = this, { banner, metadata, lastStateMessage } = lesson;
    const message = banner ?? (!metadata && { key: "starting" });
    const canLeave = message?.isFinal || ["at_capacity", "offline", "modelsUnavailable"].includes(message?.key);
    setChildren(this.banner, message && createElement("span", {}, message.text ? translateServerText(message.text) : translate(message.key)), canLeave && createButton(".small", lesson.app.showHome, translate("back")));
    this.#renderTurns();
    if (!lastStateMessage || !metadata) return;
    this.progressBar.value = lastStateMessage.mode === "completed" ? 1 : lastStateMessage.progress[0] / lastStateMessage.progress[1];
    const [hintType, hintText] = lastStateMessage.target_sentence ? ["say", lastStateMessage.target_sentence] : ["frame", lastStateMessage.frame];
    const hasEnded = ["completed", "stopped"].includes(lastStateMessage.mode);
    setChildren(this.taskPanel, !hasEnded && [
      createElement("div", {}, createElement("small.label", {}, translate("goal")), createBilingualText("p.goal", lastStateMessage.goal)),
      hintText && !lesson.isTextHidden && createElement(`div.${hintType}`, {}, createElement("small.label", {}, translate(hintType)), createElement("p", { lang: "en" }, createTappableText(hintText)))]);
    this.#renderSecondaryActions(lastStateMessage.mode);
    this.updateSpeakerIndicator();
    this.#scrollDialogue();
  }

  // Scrolls the last turn's correction and reply into view.
  #scrollDialogue() {
    const reply = this.dialogue.querySelector(".turn:last-child .bubble.tutor");
    if (!reply) return;
    // On a small screen the page grows, so that the correction and the reply are never clipped.
    const firstElement = reply.parentElement.querySelector(".correction") ?? reply;
    this.dialogue.style.setProperty("--last-turn-height", `${reply.offsetTop + reply.offsetHeight - firstElement.offsetTop + 2 * SCROLL_MARGIN_PX}px`);
    this.dialogue.scrollTop = Math.min(firstElement.offsetTop - SCROLL_MARGIN_PX, this.dialogue.scrollHeight);
  }

  updateSpeakerIndicator() {
    const { speakerStatus, lastStateMessage, isSpoken } = this.lesson;
    const speakerState = this.lesson.activeReplayCount ? "replaying" : isSpoken ? (speakerStatus?.active_speaker ?? "starting") : "typing";
    const state = lastStateMessage?.mode === "paused" && speakerState !== "tutor" ? "paused" : speakerState;
    if (this.speakerIndicator.dataset.state !== state) {
      this.speakerIndicator.dataset.state = state;
      this.countdown = createElement("small.soft");
      const meter = isSpoken && createElement("progress.level", { value: 0, "aria-label": translate("microphoneLevel") });
      setChildren(this.speakerIndicator, createElement("div.orb", {}, createIcon(SPEAKER_STATE_ICONS[state])), createElement("div", {}, createElement("strong", {}, translate(state)), this.countdown), meter);
      if (meter) pollLevelMeter(meter);
    }
    const remainingS = state === "open" ? speakerStatus.timeout_remaining_s : null;
    this.countdown.textContent = remainingS == null ? "" : translate("helpIn", remainingS);
    this.speakerIndicator.style.setProperty("--left", remainingS == null ? 0 : remainingS / speakerStatus.response_timeout_s);
  }

  #renderTurns() {
    const { turns, metadata } = this.lesson;
    const elements = turns.map((turn) => {
      if (!this.#turnElements.has(turn)) this.#turnElements.set(turn, createTurnElement(turn, metadata.role, (name) => this.lesson.replayClip(name), this.lesson.isTextHidden));
      return this.#turnElements.get(turn);
    });
    [...this.dialogue.children].filter((child) => !elements.includes(child)).forEach((child) => child.remove());
    elements.forEach((element, index) => element === this.dialogue.children[index] || this.dialogue.insertBefore(element, this.dialogue.children[index] ?? null));
  }

  #renderSecondaryActions(mode) {
    const commandNames = { paused: ["resume", "stop"], stopping: ["resume", "yesStop"], completed: ["resume"], stopped: ["resume"] }[mode] ?? ["faster", "meaning", "skip", "pause", "stop"];
    if (this.secondaryActions.dataset.offered === String(commandNames)) return;
    const hadFocus = this.secondaryActions.contains(document.activeElement);
    this.secondaryActions.dataset.offered = commandNames;
    const subtitlesToggle = createElement("button.small", { type: "button", "aria-pressed": String(areSubtitlesVisible) }, translate("subtitles"));
    subtitlesToggle.onclick = () => {
      areSubtitlesVisible = !areSubtitlesVisible;
      subtitlesToggle.setAttribute("aria-pressed", areSubtitlesVisible);
      this.root.classList.toggle("subtitles-off", !areSubtitlesVisible);
    };
    const createCommandButton = (name) => createButton(name === "resume" ? ".small.primary" : ".small", this.#createCommandHandler(name === "yesStop" ? "stop" : name), translate(name));
    setChildren(this.secondaryActions, commandNames.map(createCommandButton), !this.lesson.isTextHidden && subtitlesToggle);
    if (hadFocus) this.secondaryActions.firstChild.focus();
  }

  #createSidebar(metadata) {
    return createElement("aside", {},
      createElement("div.setting.card", {},
        createIllustration(metadata.scene),
        createElement("div", {},
          createElement("div.row", {}, createBilingualText("h1", metadata.title), createElement("span.badge", {}, translate("level", metadata.level))),
          this.lesson.practice?.createPartList(metadata.activity),
          this.progressBar,
          createBilingualText("p.soft.situation", metadata.setting))),
      createFactsPanel(metadata),
      metadata.reminders.length > 0 && !this.lesson.isTextHidden && createElement("div.card.earlier", { tabindex: 0 }, createElement("small.label", {}, translate("earlier")), metadata.reminders.map(createDiff)));
  }

  #createControls() {
    const { lesson, input } = this;
    const primaryButtons = Object.entries(PRIMARY_COMMAND_SHORTCUTS).map(([name, shortcut]) =>
      createElement("button.big", { type: "button", "aria-keyshortcuts": shortcut, onclick: this.#createCommandHandler(name) }, createIcon(name), translate(name)));
    input.placeholder = input.ariaLabel = translate(lesson.isSpoken ? "answer" : "typedAnswer");
    const onsubmit = (event) => {
      event.preventDefault();
      if (input.value.trim() && lesson.sendAnswer(input.value)) input.value = "";
      input.oninput();
    };
    return createElement("div.controls", {},
      this.taskPanel,
      createElement("div.turn-row", {}, this.speakerIndicator, createElement("div.commands", {}, primaryButtons)),
      createElement("div.fallback", {}, createElement("form", { onsubmit }, input, createElement("button.small", {}, translate("send"))), this.secondaryActions));
  }

  // Handles Alt shortcuts. A printable key moves the focus to the answer input.
  #onKeyDown(event) {
    if (event.ctrlKey || event.metaKey) return;
    if (event.altKey && event.code in COMMAND_BY_KEY_CODE) {
      event.preventDefault();
      const command = COMMAND_BY_KEY_CODE[event.code], isPaused = this.lesson.lastStateMessage?.mode === "paused";
      if (!event.repeat) this.lesson.sendCommand(command === "pause" && isPaused ? "resume" : command);
    } else if (event.altKey && event.code === "KeyR" && this.lesson.isTextHidden) {
      event.preventDefault();
      this.dialogue.querySelector(".turn:last-child .tutor .reveal")?.click();
    } else if (!event.altKey && /^\S$/u.test(event.key)) this.input.focus();
  }

  // Ignores the second click of a double click, which would skip twice or confirm "Stop".
  #createCommandHandler(command) {
    return (event) => event.detail < 2 && this.lesson.sendCommand(command);
  }
}

function pollLevelMeter(meter) {
  meter.value = microphone.level;
  setTimeout(() => meter.isConnected && pollLevelMeter(meter), 100);
}
