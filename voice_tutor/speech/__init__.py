"""Audio samples and the speech models: VAD, ASR, TTS and pronunciation scoring."""
