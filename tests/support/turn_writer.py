"""Subprocess for durability tests: writes turns in a loop, and prints each after its commit.

python -m tests.support.turn_writer DATABASE write-turns COUNT
python -m tests.support.turn_writer DATABASE kill-writers COUNT    (forks, and kills each child after a random delay)
"""

import itertools
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.session.lesson import LessonSession
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.learners import get_or_create_learner
from voice_tutor.storage.lessons import load_initial_state
from voice_tutor.storage.store import Store
from voice_tutor.storage.turns import TurnRepository

LESSON = build_lesson_definition(SceneCatalog().load_scene("hotel"), LessonConfig(errors_to_review=10**6))
EMBEDDING = np.ones(4, np.float32)


def write_turns(database_path, turn_indices):
    with open_database(database_path) as db:
        learner, session = get_or_create_learner(db, "Mei", time.time()), None
        for turn_index in turn_indices:
            if not session or session.state.has_ended:
                state, resumed_lesson_id = load_initial_state(
                    db, learner, LESSON.scene, LESSON.config, EMBEDDING[None], time.time()
                )
                turn_repository = TurnRepository(
                    Store(db), learner, LESSON, lambda _: (EMBEDDING, True), None, resumed_lesson_id
                )
                session = LessonSession(LESSON, state, None, turn_repository, [])
            text, error = (f"bag-{os.getpid()}-{turn_index}", GrammarError("plural", "bag", "bags", 0, 3))
            matches = [AnswerMatch(session.state.step_id, 0)]
            assessment = Assessment(text, matches=matches, errors=[error], corrected_text="Bags.", score=90)
            session.commit_turn(session.propose_turn(assessment, 0))
            if turn_repository.is_persistence_healthy:
                os.write(1, f"{text}\n".encode())


def kill_children(database_path, kill_count):
    """Kill each child after a random delay. Every second child first stores two turns, however slow the machine is."""
    rng = random.Random(0)
    for index in range(kill_count):
        read_descriptor, write_descriptor = os.pipe()
        if not (child_pid := os.fork()):
            write_turns(database_path, range(2))
            os.close(write_descriptor)
            write_turns(database_path, itertools.count(2))
        os.close(write_descriptor)
        if index % 2:
            os.read(read_descriptor, 1)  # returns once the child has closed its end
        os.close(read_descriptor)
        time.sleep(rng.uniform(0, 0.08))
        os.kill(child_pid, signal.SIGKILL)
        if os.waitpid(child_pid, 0)[1] != signal.SIGKILL:
            sys.exit(
                "A writer exited before SIGKILL: it failed to open or write database_path after the previous kill."
            )


if __name__ == "__main__":
    path, mode, count = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    kill_children(path, count) if mode == "kill-writers" else write_turns(path, range(count))
