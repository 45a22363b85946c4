// AudioWorklet processor that posts microphone audio as 20 ms blocks of 16-bit PCM.

registerProcessor("capture", class extends AudioWorkletProcessor {
  block = new Int16Array(Math.round(sampleRate / 50));
  sampleCount = 0;

  process([channels]) {
    for (const sample of channels[0] ?? new Float32Array(128)) {
      this.block[this.sampleCount++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.sampleCount === this.block.length) {
        this.port.postMessage(this.block);
        this.sampleCount = 0;
      }
    }
    return true;
  }
});
