"""Grammatical error correction (GEC)."""
