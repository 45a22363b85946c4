"""Reads class lists and matches them to stored learners, for the terminal and the teacher's pages."""
