"""Loads built-in and user-provided scenes, phrases and configuration files."""
