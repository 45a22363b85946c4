// Microphone capture and audio playback. Browsers start audio only after a user gesture.

const ERROR_KEYS = { NotAllowedError: "denied", SecurityError: "denied", NotFoundError: "missing", OverconstrainedError: "missing" };
// Gain control would amplify background speech, and noise suppression removes word endings.
const AUDIO_CONSTRAINTS = { channelCount: 1, echoCancellation: true, noiseSuppression: false, autoGainControl: false };
const METER_RANGE_DB = 60;

let audioContext, workletPromise, workletAttemptCount = 0, stream, captureNodes = [];
let activeSources = new Set(), queueEndTimeS = 0;

export const microphone = { isOpen: false, level: 0, onSamples: null, onDisconnect: null };

export function resumeAudioContext() {
  if (!audioContext) setAudioSessionType("playback");
  audioContext ??= new AudioContext({ latencyHint: "interactive" });
  if (audioContext.state !== "running") audioContext.resume();
  return audioContext;
}

export function isAudioRunning() {
  return audioContext?.state === "running";
}

// Resolves to the translation key of an error, or to undefined on success.
export async function openMicrophone() {
  if (!window.isSecureContext || !navigator.mediaDevices) return "insecure";
  closeMicrophone();
  try {
    await (workletPromise ??= resumeAudioContext().audioWorklet.addModule(`/static/capture.js?attempt=${workletAttemptCount++}`).catch((error) => {
      workletPromise = null; // the next attempt needs a new URL too, since the browser caches a module's failure
      throw error;
    }));
    setAudioSessionType("play-and-record");
    const newStream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS });
    releaseCapture();
    stream = newStream;
    resumeAudioContext(); // an active capture lets audio start without a gesture, as after a reload
    const captureNode = new AudioWorkletNode(audioContext, "capture", { channelCount: 1, channelCountMode: "explicit" });
    captureNodes = [audioContext.createMediaStreamSource(stream), captureNode];
    captureNodes[0].connect(captureNode).connect(audioContext.destination);
    captureNode.port.onmessage = ({ data }) => processInputBlock(data);
  } catch (error) {
    if (!microphone.isOpen) closeMicrophone();
    return ERROR_KEYS[error.name] ?? "busy";
  }
  stream.getTracks()[0].onended = () => {
    closeMicrophone();
    microphone.onDisconnect?.();
  };
  microphone.isOpen = true;
}

// iOS mutes Web Audio with its silent switch unless the session type is "playback" or "play-and-record".
function setAudioSessionType(type) {
  if (navigator.audioSession) navigator.audioSession.type = type;
}

export function closeMicrophone() {
  releaseCapture();
  setAudioSessionType("playback");
}

function releaseCapture() {
  stream?.getTracks().forEach((track) => track.stop());
  captureNodes.forEach((node) => node.disconnect());
  if (captureNodes[1]) captureNodes[1].port.onmessage = null;
  [stream, captureNodes, microphone.isOpen, microphone.level] = [null, [], false, 0];
}

function processInputBlock(samples) {
  const power = samples.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / samples.length;
  const level = Math.max(0, 1 + (10 * Math.log10(power + 1e-10)) / METER_RANGE_DB);
  microphone.level = Math.max(level, microphone.level - 0.04);
  microphone.onSamples?.(samples);
}

// Queues `bytes`: a little-endian uint32 sample rate, followed by 16-bit PCM samples.
export function playPcm(bytes) {
  const samples = new Int16Array(bytes, 4);
  const buffer = resumeAudioContext().createBuffer(1, samples.length, new DataView(bytes).getUint32(0, true));
  const channel = buffer.getChannelData(0);
  samples.forEach((sample, index) => { channel[index] = sample / 32768; });
  playBuffer(buffer);
}

export function isPlaying() {
  return activeSources.size > 0;
}

// Resolves when playback ends or is stopped. Unless `shouldInterrupt`, the clip follows any queued audio.
export async function playClip(clipName, shouldInterrupt = true) {
  const buffer = await fetchAudio(`clips/${clipName}`);
  if (!buffer) return;
  if (shouldInterrupt) stopPlayback();
  await playBuffer(buffer);
}

// Resolves to an AudioBuffer, or to null if the server has no audio at `path`.
export async function fetchAudio(path) {
  const response = await fetch(`/api/${path}`);
  return response.ok ? resumeAudioContext().decodeAudioData(await response.arrayBuffer()) : null;
}

// Queues `buffer`, and resolves when it ends or is stopped.
export function playBuffer(buffer) {
  const source = new AudioBufferSourceNode(audioContext, { buffer });
  source.connect(audioContext.destination);
  queueEndTimeS = Math.max(queueEndTimeS, audioContext.currentTime);
  source.start(queueEndTimeS);
  queueEndTimeS += buffer.duration;
  activeSources.add(source);
  return new Promise((resolve) => { source.onended = () => resolve(activeSources.delete(source)); });
}

export function stopPlayback() {
  activeSources.forEach((source) => source.stop());
  [activeSources, queueEndTimeS] = [new Set(), 0];
}
