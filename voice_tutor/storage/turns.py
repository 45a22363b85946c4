"""Persists the turns of one lesson, each in its own transaction."""

import json
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlite_utils import Database

from voice_tutor.dialogue import progress
from voice_tutor.dialogue.state import DialogueState, get_accepted_sentence, get_current_question
from voice_tutor.domain.events import Assessment, TutorResponse
from voice_tutor.domain.grammar_errors import SentenceCorrection, group_errors_by_sentence
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.speech_metrics import FluencyMetrics, PronunciationResult
from voice_tutor.speech.audio import SAMPLE_RATE, Samples
from voice_tutor.storage import erasure, learner_facts, learners, levels, practice_words, review_cards, saved_words
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.grammar_errors import Embedding
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.lessons import CHECKPOINT_ADAPTER, has_history
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.store import Store

NO_ANSWER_SCORE = 30  # the first try's score when the tutor supplied the answer
_UPDATE_GRADE_QUERY = "UPDATE turns SET score = ?, first_try_score = ?, words = ?, model_sentence = ? WHERE id = ?"


@dataclass
class TurnRecord:
    state_before: DialogueState
    assessment: Assessment | None
    response: TutorResponse
    state_after: DialogueState
    timestamp: float
    audio: Samples | None = None
    fluency: FluencyMetrics | None = None
    pronunciation: PronunciationResult | None = None
    is_verified: bool = True  # if False, the turn is stored ungraded until `complete_turn`
    turn_id: int | None = None  # set once it is stored


def _get_text_columns(assessment: Assessment | None) -> dict[str, str | None]:
    fluent_text = assessment.text if assessment and assessment.disfluent_text else None
    return {"said": assessment.verbatim_text if assessment else None, "fluent_text": fluent_text}


@dataclass
class TurnRepository:
    """The public methods queue their writes on `store`. The private ones run on its writer thread."""

    store: Store
    learner: Learner
    lesson: LessonDefinition
    # Returns a sentence's embedding and whether it is drillable.
    analyze_sentence: Callable[[str], tuple[Embedding, bool]]
    recording_store: RecordingStore | None = None
    lesson_id: int | None = None
    warning: str = ""  # shown when the lesson starts, if `store` is a temporary fallback
    keeps_stopped_scene: bool = False  # whether "stop" leaves a checkpoint
    last_write: Future[Any] | None = None  # of the latest `save_turn` or `discard_turns`
    _unverified_count: int = 0  # of stored turns; mastery waits for them
    _is_mastered: bool = False
    _allowed_error_count: int = 0  # for mastery, which a late verification can still prevent
    # (turn id, question, grade columns) by learner text, so that a withdrawal can be undone.
    _withdrawn_turns: dict[str, tuple[int, str, list[object]]] = field(default_factory=dict)
    _looked_up_word_ids: set[int] = field(default_factory=set)
    _save_error: str = ""  # what is not being saved, and why

    @property
    def db(self) -> Database:
        return self.store.writer_db

    @property
    def is_persistence_healthy(self) -> bool:
        return not (self.warning or self._save_error)

    @property
    def is_first_lesson(self) -> bool:
        return not has_history(self.store.db, self.learner)

    def save_turn(self, record: TurnRecord) -> Future[str]:
        """Store `record`. The result is a warning if saving has just started to fail, or else ""."""
        self.last_write = save = self.store.submit(lambda _: self._save_turn(record))
        return save

    async def complete_turn(self, stored: TurnRecord, verified: TurnRecord) -> bool:
        """Add late audio verification results to the `stored` turn. Return False if it was deleted."""
        return await self.store.write(lambda _: self._complete_turn(stored, verified))

    def discard_turns(self, since: float, state: DialogueState | None) -> None:
        """Erase this lesson's data after `since`. If given, `state` becomes the checkpoint."""
        self.last_write = self.store.submit(lambda _: self._discard_turns(since, state))

    def _save_turn(self, record: TurnRecord) -> str:
        card_inputs, previous_error = self._analyze_corrections(record), self._save_error
        self._is_mastered = bool(record.response.summary and record.response.summary.mastered)
        self._allowed_error_count = progress.get_allowed_error_count(self.lesson.config, record.state_after)
        try:
            with self.db.atomic():
                lesson_id = self._save_lesson(record)
                turn_id = self._insert_turn(record, lesson_id)
                self._save_speech_metrics(record, turn_id, lesson_id)
                if record.is_verified:
                    self._save_grade(record, turn_id, card_inputs)
                self._update_learner_model(record, turn_id, lesson_id)
                if record.is_verified:
                    self._save_mastery(lesson_id)
                recording_error = self._save_recording(record, turn_id)
        except sqlite3.Error as error:
            self._save_error = f"Your answers, errors and recordings are not being saved: {error}."
        else:
            self.lesson_id, record.turn_id, self._save_error = lesson_id, turn_id, recording_error
            self._unverified_count += not record.is_verified
        return self._save_error if self._save_error != previous_error else ""

    def _complete_turn(self, stored: TurnRecord, verified: TurnRecord) -> bool:
        analyzed = [] if stored.is_verified else self._analyze_corrections(verified)
        if not (stored.turn_id and self.lesson_id):
            return False
        self._unverified_count -= not stored.is_verified
        with suppress(sqlite3.Error):
            with self.db.atomic():
                if not self.db.execute(
                    "UPDATE lessons SET mastered = 0"
                    " WHERE id = (SELECT lesson_id FROM turns WHERE learner_id = ? AND id = ?)",
                    [self.learner.id, stored.turn_id],
                ).rowcount:
                    return False
                self._save_speech_metrics(verified, stored.turn_id, self.lesson_id)
                if not stored.is_verified:
                    self.db.table("turns").update(stored.turn_id, _get_text_columns(verified.assessment))
                    self._save_grade(verified, stored.turn_id, analyzed)
                    self._update_level(verified)
                self._save_mastery(self.lesson_id)
            return True
        return False

    def _save_mastery(self, lesson_id: int) -> None:
        """Mark the lesson as mastered once every turn is verified, unless that has found too many errors."""
        if self._is_mastered and not self._unverified_count:
            self.db.execute(
                "UPDATE lessons SET mastered = :allowed >= (SELECT count(DISTINCT turn_id)"
                " FROM turns JOIN errors ON turn_id = turns.id WHERE lesson_id = :id) WHERE id = :id",
                {"allowed": self._allowed_error_count, "id": lesson_id},
            )

    def _update_level(self, record: TurnRecord) -> None:
        if record.response.is_unaided_answer and not self.lesson.placement:
            levels.update_level(self.db, self.learner, record.timestamp)

    def _analyze_corrections(self, record: TurnRecord) -> list[tuple[SentenceCorrection, Embedding, bool]]:
        correction = record.response.correction
        sentences = group_errors_by_sentence(correction.learner_text, correction.errors) if correction else []
        return [(sentence, *self.analyze_sentence(sentence.corrected_text)) for sentence in sentences]

    def _discard_turns(self, since: float, state: DialogueState | None) -> None:
        db, lesson_key = self.db, [self.learner.id, self.lesson_id]
        later_turns_clause = "turns WHERE learner_id = ? AND lesson_id = ? AND at > ?"
        with suppress(sqlite3.OperationalError, OSError), db.atomic():
            erasure.schedule_erasure(db)
            turn_rows = db.execute(f"SELECT id, day FROM {later_turns_clause}", [*lesson_key, since]).fetchall()
            for turn_id, day in turn_rows:
                review_cards.delete_turn_errors(db, self.learner, turn_id)
                if self.recording_store:
                    self.recording_store.delete_recording(self.learner, day, turn_id)
            db.execute(f"DELETE FROM {later_turns_clause}", [*lesson_key, since])
            for table in "calls", "uses", "repeats":
                query = f"DELETE FROM {table} WHERE learner_id = ? AND at > ?"
                db.execute(query, [self.learner.id, since])
            self._is_mastered = False
            db.execute("UPDATE lessons SET mastered = 0, checkpoint = NULL WHERE learner_id = ? AND id = ?", lesson_key)
            if state:
                db.execute(
                    "UPDATE lessons SET completed = 0, answered = ?,"
                    " checkpoint = iif(kind IN ('scene', 'talk'), ?, NULL) WHERE learner_id = ? AND id = ?",
                    [state.has_answered, CHECKPOINT_ADAPTER.dump_json(state).decode(), *lesson_key],
                )

    def _save_recording(self, record: TurnRecord, turn_id: int) -> str:
        """Queue `record.audio` for writing. Return the last write error's message, or ""."""
        if self.recording_store and record.audio is not None:
            self.recording_store.save_recording(self.learner, format_day(record.timestamp), turn_id, record.audio)
        error = self.recording_store and self.recording_store.last_error
        return f"Your recordings are not being saved: {error.strerror}." if error else ""

    def _save_lesson(self, record: TurnRecord) -> int:
        """Upsert the lesson row and return its id.

        Must run first: in WAL mode, a transaction that has read cannot wait for the write lock.
        """
        lesson, state = self.lesson, record.state_after
        is_resumable = lesson.activity in ("scene", "talk") and not state.has_ended
        is_resumable |= self.keeps_stopped_scene and lesson.activity == "scene" and state.mode == "stopped"
        elicited_types = lesson.scene.get_step(state.elicitation_step_id).invites if state.elicitation_step_id else []
        [[lesson_id]] = self.db.execute(
            "INSERT INTO lessons (id, learner_id, kind, scene, seed, trap_for, started, updated, completed, mastered,"
            " checkpoint, answered) VALUES (:id, :learner, :kind, :scene, :seed, :trap_for,"
            " :now, :now, :completed, 0, :checkpoint, :answered) ON CONFLICT (id) DO UPDATE"
            " SET updated = :now, completed = :completed, mastered = 0, answered = :answered,"
            " checkpoint = :checkpoint RETURNING id",
            {
                "id": self.lesson_id,
                "learner": self.learner.id,
                "kind": lesson.activity,
                "scene": lesson.scene.id,
                "seed": state.seed,
                "trap_for": next((error_type for error_type in elicited_types if error_type in state.review_types), ""),
                "now": record.timestamp,
                "completed": progress.is_finished(state),
                "answered": state.has_answered,
                "checkpoint": CHECKPOINT_ADAPTER.dump_json(state).decode() if is_resumable else None,
            },
        ).fetchall()
        return int(lesson_id)

    def _insert_turn(self, record: TurnRecord, lesson_id: int) -> int:
        return self._insert_row(
            "turns",
            record,
            lesson_id=lesson_id,
            day=format_day(record.timestamp),
            step=record.state_before.step_label,
            words=0,
            spoken_s=0 if record.audio is None else round(len(record.audio) / SAMPLE_RATE, 2),
            model_sentence="",
            is_unaided=record.response.is_unaided_answer,
            unaided_steps=json.dumps(step_ids) if (step_ids := record.response.unaided_step_ids) else None,
            action=record.response.action,
            reply=record.response.text,
            native_help=record.response.native_help,
            **_get_text_columns(record.assessment),
        )

    def _save_grade(
        self, record: TurnRecord, turn_id: int, corrections: list[tuple[SentenceCorrection, Embedding, bool]]
    ) -> None:
        """Store everything that counts towards the level and towards mastery of an error type."""
        state_before, response, assessment = record.state_before, record.response, record.assessment
        first_try_score = None
        if not (state_before.retry or state_before.has_lapsed) and self.lesson.activity == "scene":
            first_try_score = (
                NO_ANSWER_SCORE if response.score is None and record.state_after.has_lapsed else response.score
            )
        word_count, reference_answer = 0, ""
        if assessment and response.score is not None:
            is_spontaneous = response.correction or (not state_before.retry and assessment.is_understood)
            word_count = len(assessment.text.split()) if is_spontaneous else 0
            reference_answer = (
                response.correction.corrected_text
                if response.correction
                else get_accepted_sentence(self.lesson, state_before)
            )
            reference_answer = (
                assessment.corrected_text if assessment.needs_rewrite and not state_before.retry else reference_answer
            )
        self.db.execute(
            _UPDATE_GRADE_QUERY,
            [response.score, first_try_score, word_count, reference_answer, turn_id],
        )
        self._save_errors(record, turn_id, corrections)
        for error_type in response.correct_constructions:
            self._insert_row("uses", record, day=format_day(record.timestamp), type=error_type)

    def _save_errors(
        self, record: TurnRecord, turn_id: int, card_inputs: list[tuple[SentenceCorrection, Embedding, bool]]
    ) -> None:
        for correction, embedding, is_drillable in card_inputs:
            card_id = review_cards.upsert_card(
                self.db, self.learner, correction, embedding, is_drillable, record.timestamp
            )
            for error in correction.errors:
                self._insert_row(
                    "errors",
                    record,
                    turn_id=turn_id,
                    card_id=card_id,
                    day=format_day(record.timestamp),
                    start=error.start,
                    said=correction.learner_text,
                    question=get_current_question(self.lesson, record.state_before),
                    **error.to_json(),
                )

    def _save_speech_metrics(self, record: TurnRecord, turn_id: int, lesson_id: int) -> None:
        if not record.fluency:
            return
        pronunciation, state_before = record.pronunciation, record.state_before
        flagged_words = pronunciation.practice_words if pronunciation else []
        if record.assessment and (drill_result := record.assessment.pronunciation) and drill_result.is_attempt:
            pronunciation = drill_result  # in the review, where FSRS alone sets when a word is due
        self.db.execute("DELETE FROM deliveries WHERE turn_id = ?", [turn_id])  # if scored late
        self._insert_row(
            "deliveries",
            record,
            turn_id=turn_id,
            day=format_day(record.timestamp),
            own=not state_before.retry and state_before.step_id not in self.lesson.cards_by_step,
            pronunciation=pronunciation and pronunciation.score,
            flagged=json.dumps([word.word for word in flagged_words]),
            **asdict(record.fluency),
        )
        for word in flagged_words:
            practice_words.record_flagged_word(self.db, self.learner, word, lesson_id, record.timestamp)

    def _update_learner_model(self, record: TurnRecord, turn_id: int, lesson_id: int) -> None:
        response, now = record.response, record.timestamp
        if response.action == "repeat":
            self._insert_row("repeats", record, type=record.state_after.cue_history[-1][0])
        if response.withdrawn_correction:
            self._withdraw_correction(response.withdrawn_correction, lesson_id)
        if response.restored_correction:
            self._restore_correction(response.restored_correction, record)
        for entry in response.dictionary_entries:
            self._looked_up_word_ids.add(saved_words.save_word(self.db, self.learner, entry, now, turn_id))
        for fact in response.learner_facts:
            learner_facts.save_fact(self.db, self.learner, fact, now, turn_id)
        review = response.review_outcome if record.is_verified else None
        # A word that was looked up during the review was not recalled, so it stays due.
        if review and not (review.is_saved_word and review.card_id in self._looked_up_word_ids):
            review_cards.record_review(self.db, self.learner, review, now)
        if record.state_after.speed != record.state_before.speed or not record.state_before.turn_count:
            learners.update_learner(self.db, self.learner, now, speed=record.state_after.speed)
        if response.summary and (placement := response.summary.placement) and placement.level:
            learners.update_learner(self.db, self.learner, now, level=placement.level)
        self._update_level(record)

    def _withdraw_correction(self, correction: SentenceCorrection, lesson_id: int) -> None:
        for turn_id, question, *grade in self.db.execute(
            "SELECT turn_id, question, score, first_try_score, words, model_sentence"
            " FROM turns JOIN errors ON turns.id = turn_id"
            " WHERE turns.learner_id = ? AND lesson_id = ?"
            " AND coalesce(fluent_text, turns.said) = ? ORDER BY turn_id DESC LIMIT 1",
            [self.learner.id, lesson_id, correction.learner_text],
        ).fetchall():
            self._withdrawn_turns[correction.learner_text] = turn_id, question, grade
            review_cards.delete_turn_errors(self.db, self.learner, turn_id)
            self.db.execute(_UPDATE_GRADE_QUERY, [None, None, 0, "", turn_id])

    def _restore_correction(self, correction: SentenceCorrection, record: TurnRecord) -> None:
        if withdrawn_turn := self._withdrawn_turns.pop(correction.learner_text, None):
            turn_id, question, grade = withdrawn_turn
            record = replace(record, response=TutorResponse(correction=correction))
            self._save_errors(record, turn_id, self._analyze_corrections(record))
            self.db.execute("UPDATE errors SET question = ? WHERE turn_id = ?", [question, turn_id])
            self.db.execute(_UPDATE_GRADE_QUERY, [*grade, turn_id])

    def _insert_row(self, table: str, record: TurnRecord, **fields: object) -> int:
        row = {"learner_id": self.learner.id, "at": record.timestamp, **fields}
        return int(self.db.table(table).insert(row).last_rowid or 0)
