"""Keeps a learner's level current, from their latest unaided answers."""

from sqlite_utils import Database

from voice_tutor.domain.learner_profile import LEVEL_CONFIGS, select_next_level
from voice_tutor.nlp.level.estimator import estimate_level
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.storage.learners import Learner, update_learner

MIN_WORDS = 300
MAX_WORDS = 600
# The level is rated after every answer, so one window eventually crosses a threshold by chance.
CONFIRMATION_WORDS = 1200
MAX_TURNS = 500
MIN_SCORE_GAIN = 0.8
MISPLACEMENT_SCORE_MARGIN = 1.6  # above the next level's lowest score


def _load_answers(
    db: Database, learner: Learner, since: float, max_words: int, is_latest: bool = True
) -> tuple[list[str], int, float]:
    """Return the latest or earliest distinct unaided answers after `since`, their word count and their error rate."""
    # A turn that is unverified or disputed has no score.
    rows = db.execute(
        "SELECT coalesce(fluent_text, said), EXISTS (SELECT 1 FROM errors WHERE turn_id = turns.id) FROM turns"
        " WHERE learner_id = ? AND is_unaided AND at > ? AND score NOT NULL"
        f" ORDER BY at {'DESC' if is_latest else 'ASC'} LIMIT ?",
        [learner.id, since, MAX_TURNS],
    ).fetchall()
    answers: dict[str, tuple[str, bool]] = {}  # by normalized text, so that a memorized answer counts once
    word_count = 0
    for text, has_error in rows:
        if word_count < max_words and (key := normalize_text(text)) not in answers:
            answers[key] = text, has_error
            word_count += len(key.split())
    error_rate = sum(has_error for _, has_error in answers.values()) / max(len(answers), 1)
    return [text for text, _ in answers.values()][:: -1 if is_latest else 1], word_count, error_rate


def update_level(db: Database, learner: Learner, now: float) -> None:
    """Rate the latest `MAX_WORDS` since the level was last set, if there are `MIN_WORDS`, and adjust the level."""
    level, level_since = db.execute("SELECT level, level_since FROM learners WHERE id = ?", [learner.id]).fetchone()
    answers, word_count, error_rate = _load_answers(db, learner, level_since, MAX_WORDS)
    if word_count < MIN_WORDS:
        return
    if (next_level := select_next_level(level, estimate_level(answers).score, error_rate)) == level:
        return
    if (min_score := LEVEL_CONFIGS[next_level].min_score) > LEVEL_CONFIGS[level].min_score:
        score = estimate_level(_load_answers(db, learner, level_since, CONFIRMATION_WORDS)[0]).score
        first_score = estimate_level(_load_answers(db, learner, 0, MAX_WORDS, is_latest=False)[0]).score
        # A level that was never set is only the default, so leaving it needs no gain.
        is_misplaced = score >= min_score + MISPLACEMENT_SCORE_MARGIN or (not level_since and word_count >= MAX_WORDS)
        is_confirmed = select_next_level(level, score, error_rate) == next_level
        if not (is_confirmed and (is_misplaced or score >= first_score + MIN_SCORE_GAIN)):
            return
    update_learner(db, learner, now, level=next_level)
