"""Moderation of learner input, and validation of LLM output."""
