"""Runs a lesson: turn-taking, recognition, playback and committing turns."""
