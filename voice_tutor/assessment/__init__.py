"""The pipeline from an utterance to its assessment."""
