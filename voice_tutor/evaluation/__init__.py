"""Implements `voice-tutor eval`: compares responses to simulated learners with expectations."""
