"""Defines the `words` command."""

import json

from voice_tutor.cli import options


def show_words(learner: options.Learner = None, as_json: options.Json = False) -> None:
    """List the words that a learner has looked up."""
    from voice_tutor.reports.service import open_record_service

    with open_record_service() as service:
        selected_learner = service.find_learner(learner)
        words = service.list_saved_words(selected_learner)
    if as_json:
        print(json.dumps(words))
        return
    for word in words:
        print(f"{word['word']}  {word['chinese']}  (review on {word['due']})")
        for line in filter(None, [word["definition"], word["example"]]):
            print(f"  {line}")
    if not words:
        print(f"{selected_learner.name} has no saved words. A word is saved when it is looked up in a lesson.")
