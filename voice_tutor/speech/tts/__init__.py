"""Text-to-speech (TTS) with Piper."""
