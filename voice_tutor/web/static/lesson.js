// A lesson's client state and its WebSocket, which reconnects automatically.

import { LessonScreen } from "./lesson-screen.js";
import { isPlaying, stopPlayback, microphone, openMicrophone, playPcm, playClip, resumeAudioContext } from "./sound.js";

const RECONNECT_DELAY_MS = 1000;
const CAPACITY_RETRY_DELAY_MS = 4000;
const IDLE_POLL_INTERVAL_MS = 100;
const MAX_BUFFERED_BYTES = 400000;

export class Lesson {
  metadata = null;
  lastStateMessage = null;
  turns = [];
  speakerStatus = null;
  banner = null; // { key } of a translation, or { text } from the server
  advice = "";
  activeReplayCount = 0;
  #socket; #reconnectTimer; #isClosed = false; #isTyping = false; #shouldRestorePause = false;
  #pendingAnswer = ""; // the typed answer that awaits a reply

  // If `finishedLesson` is given, this is a pronunciation drill on its practice words, or on its lines if `isShadowing`.
  // `talk` has the options of a free conversation. `shouldRestart` discards the scene's checkpoint.
  // `practice` is the `DailyPractice` that this lesson is a part of.
  constructor(app, scene, { finishedLesson, talk = null, shouldRestart = false, isShadowing = false, isTextHidden = false, practice = null } = {}) {
    Object.assign(this, { app, scene, finishedLesson, talk, shouldRestart, isShadowing, isTextHidden, practice, screen: new LessonScreen(this) });
  }

  get lastTurn() {
    return this.turns.at(-1);
  }

  render() {
    return this.screen.render();
  }

  connect() {
    clearTimeout(this.#reconnectTimer);
    this.#disconnect();
    stopPlayback();
    const socket = (this.#socket = new WebSocket(new URL("/api/lesson", location.href.replace(/^http/, "ws"))));
    this.isSpoken = microphone.isOpen;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.#sendMessage({ type: "start", scene: this.scene, talk: this.talk, practice: this.practice?.startOptions, is_word_drill: Boolean(this.finishedLesson), is_shadowing: this.isShadowing, sample_rate: this.isSpoken ? resumeAudioContext().sampleRate : null, is_resuming: this.turns.length > 0, should_restart: this.shouldRestart && !this.turns.length });
      microphone.onSamples = (samples) => socket.readyState === WebSocket.OPEN && socket.bufferedAmount < MAX_BUFFERED_BYTES && socket.send(samples);
      this.#sendInputSuspension();
    };
    socket.onmessage = ({ data }) => (typeof data === "string" ? this.#handleMessage(JSON.parse(data)) : playPcm(data));
    socket.onclose = () => this.#scheduleReconnect("offline", RECONNECT_DELAY_MS);
    microphone.onDisconnect = () => this.#onMicrophoneLost();
  }

  close() {
    this.#isClosed = true;
    this.screen.dispose();
    clearTimeout(this.#reconnectTimer);
    this.#disconnect();
    microphone.onDisconnect = null;
    if (navigator.mediaDevices) navigator.mediaDevices.ondevicechange = null;
  }

  sendCommand(command) {
    this.#pendingAnswer = "";
    this.#sendMessage({ type: "command", command });
  }

  // Returns false if the socket is not open.
  sendAnswer(text) {
    this.#pendingAnswer = text;
    return this.#sendMessage({ type: "answer", text });
  }

  setTyping(isTyping) {
    if (isTyping === this.#isTyping) return;
    this.#isTyping = isTyping;
    this.#sendInputSuspension();
  }

  // Suspends microphone input during playback, so that the clip is not recognized as an answer.
  async replayClip(clipName, shouldInterrupt = true) {
    this.activeReplayCount++;
    this.#sendInputSuspension(shouldInterrupt);
    this.screen.updateSpeakerIndicator();
    await playClip(clipName, shouldInterrupt).catch(() => {});
    this.activeReplayCount--;
    this.screen.updateSpeakerIndicator();
    setTimeout(() => this.#sendInputSuspension(), 300);
  }

  // Plays the clip once neither the tutor nor the learner is speaking, unless `isRelevant()` is false by then.
  playClipWhenIdle(clipName, isRelevant) {
    if (!isRelevant()) return;
    if (isPlaying() || ["tutor", "learner"].includes(this.speakerStatus?.active_speaker)) setTimeout(() => this.playClipWhenIdle(clipName, isRelevant), IDLE_POLL_INTERVAL_MS);
    else this.replayClip(clipName, false);
  }

  #sendInputSuspension(shouldStopPlayback = false) {
    if (this.isSpoken) this.#sendMessage({ type: "suspend_input", is_suspended: this.#isTyping || this.activeReplayCount > 0, stop_playback: shouldStopPlayback });
  }

  #sendMessage(message) {
    const isOpen = this.#socket?.readyState === WebSocket.OPEN;
    if (isOpen) this.#socket.send(JSON.stringify(message));
    return isOpen;
  }

  #disconnect() {
    if (!this.#socket) return;
    Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close(1000);
    microphone.onSamples = this.#socket = this.speakerStatus = null;
    stopPlayback();
  }

  #scheduleReconnect(reason, delayMs) {
    if (this.lastTurn?.summary) return this.app.showSummary(this);
    this.#disconnect();
    this.banner = { key: reason };
    this.screen.update();
    this.#reconnectTimer = setTimeout(async () => {
      // A rejected WebSocket handshake exposes no status, so check the session over HTTP.
      if ((await fetch("/api/signed-in").catch(() => null))?.status === 401) this.app.resetToSignIn();
      else if (!this.#isClosed) this.connect();
    }, delayMs * (1 + Math.random() / 2));
  }

  #onMicrophoneLost() {
    this.isMicrophoneLost = true;
    this.connect();
    navigator.mediaDevices.ondevicechange = async () => {
      if (microphone.isOpen || (await openMicrophone()) || this.#isClosed) return;
      this.isMicrophoneLost = false;
      this.connect();
    };
  }

  #handleMessage(message) {
    this.practice?.handleMessage(this, message);
    switch (message.type) {
      case "stop_playback":
        return stopPlayback();
      case "speaker_status":
        this.speakerStatus = message;
        if (this.lastStateMessage?.mode !== "paused" && !this.#isTyping && !this.#shouldRestorePause) this.app.recordActivity();
        return this.screen.updateSpeakerIndicator();
      case "lesson":
        this.metadata = message;
        if (this.talk) this.talk.corrections = null; // a reconnect keeps the conversation's own setting
        this.#shouldRestorePause = this.lastStateMessage?.mode === "paused";
        this.banner = this.isMicrophoneLost ? { key: "microphoneDisconnected" } : null;
        // The stored turns replace the page's unless all of those were confirmed as stored.
        if (!this.turns.length || this.turns.some((turn) => turn.is_save_unconfirmed || !turn.is_final)) this.turns = message.stored_turns;
        return this.screen.rerender();
      case "turn":
        if (message.is_save_unconfirmed) message.is_final = true; // it is not stored yet, but cannot be retracted
        if (this.lastTurn && !this.lastTurn.is_final) this.turns.pop();
        if (message.is_final && message.withdrawn) this.#setCorrectionWithdrawn(message.withdrawn, true);
        if (message.is_final && message.restored) this.#setCorrectionWithdrawn(message.restored, false);
        this.turns.push((this.lastStateMessage = message));
        if (this.banner?.isTransient) this.banner = null;
        if (message.learner_text) {
          this.#pendingAnswer = "";
          this.screen.wordPopover.root.hidePopover();
        }
        if (this.#shouldRestorePause) this.sendCommand("pause");
        else if (message.mode !== "paused") this.app.recordActivity();
        this.#shouldRestorePause = false;
        break;
      case "rollback":
        if (!this.lastTurn.is_final) this.turns.pop();
        this.lastStateMessage = message;
        break;
      case "rejected":
        if (message.reason === "rate_limited" && !this.#pendingAnswer) break;
        this.banner = { key: message.reason, isTransient: true };
        this.screen.restoreInput(this.#pendingAnswer);
        break;
      case "model_status":
        this.app.recordActivity();
        if (message.is_unavailable === (this.banner?.key === "modelsUnavailable")) return;
        this.banner = message.is_unavailable ? { key: "modelsUnavailable" } : null;
        break;
      case "notice":
        this.banner = { text: message.text };
        break;
      case "advice":
        this.advice = message.text;
        break;
      case "at_capacity":
        return this.#scheduleReconnect("at_capacity", CAPACITY_RETRY_DELAY_MS);
      case "signed_out":
        return this.app.resetToSignIn();
      case "end":
        return this.#handleLessonEnd();
      default:
        this.#disconnect();
        this.banner = message.text ? { text: message.text, isFinal: true } : { key: message.type, isFinal: true };
    }
    this.screen.update();
  }

  // A cue (action "repeat") is a correction without a card, so withdrawing it must not hide an older card.
  #setCorrectionWithdrawn(learnerText, isWithdrawn) {
    const index = this.turns.findLastIndex((turn) => turn.fluent_text === learnerText && (turn.correction || turn.turnBeforeWithdrawal || turn.action === "repeat"));
    if (index < 0) return;
    const turnBeforeWithdrawal = this.turns[index].turnBeforeWithdrawal ?? this.turns[index];
    this.turns[index] = isWithdrawn ? { ...turnBeforeWithdrawal, correction: null, reference_clip: null, turnBeforeWithdrawal } : turnBeforeWithdrawal;
  }

  // A typed lesson ends while its last line is still playing, so playback is not stopped here.
  #handleLessonEnd() {
    Object.assign(this.#socket, { onclose: null, onmessage: null });
    microphone.onSamples = this.#socket = null;
    if (this.finishedLesson || this.lastTurn?.summary) this.app.showSummary(this.finishedLesson ?? this);
    else if (this.scene || this.metadata) this.app.showHome();
    else {
      this.banner = { key: "nothingDue", isFinal: true };
      this.screen.update();
    }
  }
}
