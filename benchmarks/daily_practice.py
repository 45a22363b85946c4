"""Simulate learners who do today's practice on 30 consecutive days.

    python -m benchmarks.daily_practice DATA_DIRECTORY [--seeds N]

The planner, the dialogue machine, the database, FSRS and the level estimator are real, and the clock is injected.
The assessor is not run: each answer is taken to fit its question. Its words are an utterance of a held-out speaker in
learner-speech.tsv at that day's level, and its errors are the differences from the utterance's `corrected` column.
"""

import argparse
import random
import tempfile
from collections import defaultdict
from datetime import datetime
from functools import cache
from itertools import groupby
from pathlib import Path

from voice_tutor.models.training import get_text_models, read_tsv

from voice_tutor.assessment.scoring import compute_score
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.daily_practice import get_following_part
from voice_tutor.dialogue.state import get_accepted_sentence
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.grammar_errors import apply_corrections
from voice_tutor.domain.learner_profile import get_level_for_score
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.talk import TalkTurn
from voice_tutor.nlp.gec.corrector import compare_texts
from voice_tutor.reports.progress import list_can_do_goals
from voice_tutor.session import daily_practice
from voice_tutor.session.factory import SessionFactory
from voice_tutor.session.lesson import LessonSession
from voice_tutor.storage import learners
from voice_tutor.storage.connection import SECONDS_PER_DAY, open_database
from voice_tutor.storage.statistics import get_progress
from voice_tutor.storage.store import Store
from voice_tutor.storage.turns import TurnRepository

DAILY_LEVELS = {"stays A2": ["A2"] * 30, "improves": ["A1"] * 10 + ["A2"] * 10 + ["B1"] * 10, "stays A1": ["A1"] * 30}
TUTOR_WORD_S = 0.4
LEARNER_WORD_S = 0.7
THINKING_RANGE_S = 2, 14
RECALL_PROBABILITY = 0.7  # of a review card, on the first try
find_errors = cache(compare_texts)


def load_utterances(data_directory):
    """Return the (fluent text, corrected text) pairs of the held-out speakers, by level."""
    utterances = defaultdict(list)
    for row in read_tsv(data_directory / "learner-speech.tsv"):
        if row["split"] == "test" and row["corrected"] not in ("", "?") and int(row["level"]) <= 7:
            labelled_words = zip(row["verbatim"].split(), row["labels"].replace(" ", ""), strict=True)
            text = " ".join(word for word, label in labelled_words if label == "O")
            utterances[get_level_for_score(int(row["level"]))].append((text, row["corrected"]))
    return utterances


class Simulation:
    def __init__(self, db, data_directory, level, seed):
        self.db, self.rng, self.now = db, random.Random(seed), datetime(2027, 1, 1, 19).timestamp()
        self.factory = SessionFactory(Store(db), data_directory, LessonConfig(), lambda: self.now, get_text_models())
        self.learner = learners.get_or_create_learner(db, "Mei", self.now)
        if level != self.learner.profile.level:  # otherwise it stays the default, which is easier to leave
            learners.update_learner(db, self.learner, self.now, level=level)
        self.reload_learner()

    def reload_learner(self):
        self.learner = learners.get_learner(self.db, self.learner.id)

    def build_answer(self, lesson, state, utterances):
        matches, card = [AnswerMatch(state.step_id, 0)], lesson.cards_by_step.get(state.step_id)
        if state.retry or (card and self.rng.random() < RECALL_PROBABILITY):
            text = get_accepted_sentence(lesson, state)
            return Assessment(text, matches=matches, repeats_target=bool(state.retry), score=100)
        own_sentence = card and (card.correction.learner_text, card.correction.corrected_text)
        text, corrected_text = own_sentence or self.rng.choice(utterances)
        errors = find_errors(text, corrected_text)
        return Assessment(
            text,
            matches=matches,
            errors=errors,
            corrected_text=apply_corrections(text, errors) if errors else "",
            score=compute_score(lesson.scene, Utterance(text), errors),
            talk=state.talk and TalkTurn(),
        )

    def run_lesson(self, plan, utterances):
        """Return the lesson's duration in seconds, including the tutor's last lines."""
        store, analyze_sentence = self.factory.store, self.factory.models.analyze_review_sentence
        repository = TurnRepository(store, self.learner, plan.lesson, analyze_sentence)
        session = LessonSession(plan.lesson, plan.state, None, repository, [], self.factory.clock)
        started_at, event = self.now, session.opening_event
        while True:
            session.commit_turn(result := session.propose_turn(event, 0))
            assert repository.is_persistence_healthy
            self.now += TUTOR_WORD_S * len(result.response.text.split())
            if session.state.has_ended:
                return self.now - started_at
            event = self.build_answer(plan.lesson, session.state, utterances)
            self.now += self.rng.uniform(*THINKING_RANGE_S) + LEARNER_WORD_S * len(event.text.split())

    def run_day(self, utterances):
        """Return the practice as (scene, version, topic), and the duration of each part."""
        earliest, practice, durations_s, started_at = None, (), {"review": 0}, self.now
        while earliest or not practice:
            part = daily_practice.select_part(self.factory, self.learner, earliest, is_spoken=False)
            plan = daily_practice.plan_part(self.factory, self.learner, part, is_spoken=False)
            if scene := plan.source_scene:
                practice = scene.id, plan.state.seed % len(scene.versions)
            elif plan.state.talk:
                practice = *practice, plan.state.talk.topic_id
            durations_s[part.type], earliest = self.run_lesson(plan, utterances), get_following_part(part.type)
            self.reload_learner()
        self.now = started_at + SECONDS_PER_DAY
        return practice, durations_s


def report_learner(name, utterances, seed):
    random.seed(seed)  # for the first seed of each scene
    with tempfile.TemporaryDirectory() as directory, open_database(None) as db:
        simulation, days = Simulation(db, Path(directory), DAILY_LEVELS[name][0], seed), []
        for level in DAILY_LEVELS[name]:
            days.append((*simulation.run_day(utterances[level]), simulation.learner.profile.level))
        report = get_progress(db, simulation.learner, LessonConfig(), simulation.now)
        goals = list_can_do_goals(report, simulation.factory.catalog.load_outlines()[0])
    practices, durations_s, levels = zip(*days, strict=True)
    minutes = sorted(sum(durations.values()) / 60 for durations in durations_s)
    level_runs = ", ".join(f"{level} for {len(list(run))} days" for level, run in groupby(levels))
    print(
        f"{name}, seed {seed}: {len(set(practices))} distinct practices in {report['days_practised']} days,"
        f" {len({practice[:2] for practice in practices})} scene versions, {len(report['scenes'])} scenes;"
        f" longest review {max(durations['review'] for durations in durations_s) / 60:.1f} min, {report['due']} due;"
        f" practice {minutes[0]:.1f} to {minutes[-1]:.1f} min, median {minutes[len(minutes) // 2]:.1f};"
        f" {sum(goal['reached'] for goal in goals)} goals; {level_runs}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=1, metavar="N")
    args = parser.parse_args()
    utterances = load_utterances(args.data_directory)
    for seed in range(args.seeds):
        for name in DAILY_LEVELS:
            report_learner(name, utterances, seed)


if __name__ == "__main__":
    main()
