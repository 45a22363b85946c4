"""Tokenization, sentence splitting, the lexicon and text normalization."""
