"""Loads the question bank of free conversation from prompts/topics/."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from voice_tutor.content.encoding import strip_invisible
from voice_tutor.content.toml_files import list_toml_files, load_prompt_file
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.domain.talk import TalkQuestion, Topic
from voice_tutor.errors import UserError

MAX_SUBJECT_LENGTH = 100


@cache
def load_topics() -> dict[str, Topic]:
    """Return every topic by its id. The result is cached: do not mutate it."""
    topic_ids = sorted(list_toml_files(Path(str(files("voice_tutor.prompts") / "topics"))))
    return {topic_id: _parse_topic(topic_id, load_prompt_file(f"topics/{topic_id}")) for topic_id in topic_ids}


def normalize_subject(text: str) -> str:
    """Return the subject that a learner has typed, on one line. Raise `UserError` if it is too long."""
    if len(subject := " ".join(strip_invisible(text).split()).rstrip(".?!")) > MAX_SUBJECT_LENGTH:
        raise UserError(f"The topic is over {MAX_SUBJECT_LENGTH} characters. Give it in a few words.")
    return subject


def _parse_topic(topic_id: str, table: dict[str, Any]) -> Topic:
    questions = [_parse_question(f"{topic_id}.{question['id']}", question) for question in table["questions"]]
    return Topic(
        topic_id, LocalizedText(**table["title"]), table["name"], table["keywords"], table["related"], questions
    )


def _parse_question(question_id: str, table: dict[str, Any]) -> TalkQuestion:
    follow_ups = tuple(
        TalkQuestion(
            f"{question_id}.{number}",
            _parse_text(follow_up["ask"]),
            LocalizedText(en=follow_up["example"]),
            follow_up["own"],
            table["level"],
            trigger=follow_up["when"],
            reaction=follow_up["react"],
        )
        for number, follow_up in enumerate(table["follow_ups"], start=1)
    )
    text, example = _parse_text(table["ask"]), _parse_text(table["example"])
    return TalkQuestion(
        question_id, text, example, table["own"], table["level"], table.get("invites"), follow_ups=follow_ups
    )


def _parse_text(pair: list[str]) -> LocalizedText:
    return LocalizedText(en=pair[0], zh=pair[1])
