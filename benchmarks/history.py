"""Generate a database with years of lesson history."""

import random

from voice_tutor.models import training

from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner, generate_reference_answers
from voice_tutor.storage.connection import SECONDS_PER_DAY, format_day, open_database

DEFAULT_TURN_COUNT = 100_000
HISTORY_DAYS = 700


def populate_database(data_directory, turn_count=DEFAULT_TURN_COUNT):
    """Run four lessons with an error in about every third turn, and copy their rows back in time.

    No two copies share a review card, which is the worst case for review queries.
    """
    incorrect_answers = [text for text, _ in training.load_scene_error_pairs()]
    rng, learner = random.Random(0), ScriptedLearner()

    def generate_answers(session):
        for _ in generate_reference_answers(session):
            yield (
                rng.choice(incorrect_answers) if rng.random() < 0.5 and not session.state.retry else REFERENCE_ANSWER
            )

    for scene in "airport", "hotel", "restaurant", "directions":
        learner.type_answers(scene, generate_answers)
    with open_database(data_directory / "tutor.db") as db, db.atomic():
        tables = {name: list(db[name].rows) for name in ("lessons", "turns", "cards", "errors")}
        copy_count = turn_count // len(tables["turns"]) + 1
        for copy_index in range(1, copy_count):
            for name, rows in tables.items():
                copied_rows = [
                    _copy_row(row, copy_index, HISTORY_DAYS * SECONDS_PER_DAY * copy_index / copy_count) for row in rows
                ]
                placeholders = ", ".join("?" * len(rows[0]))
                db.conn.executemany(f"INSERT INTO {name} VALUES ({placeholders})", copied_rows)
        return {name: db[name].count for name in tables}


def _copy_row(row, copy_index, time_offset_s):
    row = dict(row)
    for key in row:
        if key in ("id", "lesson_id", "turn_id", "card_id"):
            row[key] -= 1000 * copy_index
        elif key in ("at", "started", "updated", "missed", "due"):
            row[key] -= time_offset_s
    if "day" in row:
        row["day"] = format_day(row["at"])
    if "better" in row:
        row["better"] += f" {copy_index}"
    return list(row.values())
