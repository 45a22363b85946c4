"""Automatic speech recognition (ASR): Whisper, and wav2vec2 with CTC scoring."""
