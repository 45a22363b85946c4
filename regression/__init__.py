"""The regression conversations, one file for each persona. All are model-written."""
