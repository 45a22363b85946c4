"""Pronunciation scoring of a known sentence, from wav2vec2 CTC emissions and hidden states."""
