"""Estimates a learner's level from their words."""
