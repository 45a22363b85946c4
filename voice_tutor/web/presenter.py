"""Converts lesson events to JSON messages for the page. Strings are plain text, never markup."""

import hashlib
import math
import secrets
from pathlib import Path
from typing import Any

from cachetools import FIFOCache

from voice_tutor.dialogue.state import DialogueState, defers_corrections, get_response_timeout_s
from voice_tutor.domain.events import LessonSummary, ResponseTimeout
from voice_tutor.domain.grammar_errors import SentenceCorrection, apply_corrections, group_errors_by_sentence
from voice_tutor.domain.scene import LocalizedText, strip_pause_markers
from voice_tutor.domain.speech_metrics import PracticeWord
from voice_tutor.nlp.gec.corrector import add_explanations
from voice_tutor.reports.diff import iter_word_changes
from voice_tutor.session.lesson import LessonSession, MeterState, SessionObserver
from voice_tutor.session.replay import EndedScene
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.session.view_model import LessonViewModel
from voice_tutor.speech.audio import SAMPLE_RATE, Samples
from voice_tutor.storage.transcripts import StoredTurn
from voice_tutor.web.websocket_transport import WebSocketTransport

JsonObject = dict[str, Any]
CLIP_CACHE_SIZE = 40
MAX_CLIP_S = 15


def get_text_clip_id(text: str) -> str:
    """Return a digest of `text`, so that a clip id outlives the cache and the process."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class ClipCache(FIFOCache[str, Samples | Path | str]):
    """One learner's replayable clips by id: audio, a recording's path, or text to synthesize."""

    # The practice words of the last summary, and the learner's audio keyed by phrase.
    drill_items: tuple[list[PracticeWord], dict[str, Samples]] | None = None
    summary_messages: JsonObject | None = None  # the last ended lesson's `metadata`, `last_turn` and `advice`
    ended_scene: EndedScene | None = None  # the last one, for playback and shadowing

    def __init__(self) -> None:
        super().__init__(CLIP_CACHE_SIZE)

    def add_clip(self, clip: Samples | Path | str | None) -> str | None:
        if clip is None:
            return None
        clip_id = get_text_clip_id(clip) if isinstance(clip, str) else secrets.token_hex(8)
        self[clip_id] = clip if isinstance(clip, str | Path) else clip[: MAX_CLIP_S * SAMPLE_RATE]
        return clip_id


def serialize_bilingual_text(text: LocalizedText) -> JsonObject:
    return {"en": text.en, "native": text.native}


def diff_sentences(learner_text: str, corrected_text: str) -> list[tuple[str, str]]:
    """Return (change type, text) spans. Final punctuation never counts as a change."""
    *spans, (change_type, words) = iter_word_changes(learner_text.rstrip(".?!"), corrected_text.rstrip(".?!"))
    punctuation = corrected_text[len(corrected_text.rstrip(".?!")) :] * (change_type != "gone")
    return [*spans, (change_type, words + punctuation)]


class LessonPresenter(SessionObserver):
    def __init__(self, transport: WebSocketTransport, clip_cache: ClipCache, history: list[StoredTurn]) -> None:
        """`history` holds the stored turns of a resumed lesson, from which the page is rebuilt."""
        self._transport, self._send = transport, transport.send_message
        self._clip_cache, self._history = clip_cache, history
        self._last_meter_message: JsonObject = {}
        self._advice = ""
        self._clip_ids_by_text: dict[str, str | None] = {}

    def on_session_started(self, session: LessonSession) -> None:
        self._session, self._previous_state = session, session.state
        lesson, scene, state = session.lesson, session.lesson.scene, session.state
        view_model = LessonViewModel(lesson, state)
        self._metadata = {
            "type": "lesson",
            "scene": scene.id,
            "activity": lesson.activity,
            "title": serialize_bilingual_text(scene.title),
            "role": scene.role,
            "setting": serialize_bilingual_text(view_model.setting),
            "facts": list(map(serialize_bilingual_text, view_model.facts)),
            "template_values": scene.get_version(state.seed),
            "level": lesson.profile.level,
            "stored_turns": list(map(self._serialize_stored_turn, self._history)),
            "reminders": [
                diff_sentences(correction.learner_text, correction.corrected_text)
                for correction in state.past_corrections
            ],
        }
        self._send(self._metadata)

    def on_turn_proposed(self, turn_result: TurnResult | None) -> None:
        self._send(
            self._serialize_turn(turn_result)
            if turn_result
            else {"type": "rollback"} | self._serialize_state(self._session.state)
        )

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        response, retry = turn_result.response, self._previous_state.retry
        self._previous_state = turn_result.state
        if not response.lines:
            return
        message = self._serialize_turn(turn_result)
        reference_text = retry.target_sentence if retry and response.score is not None else None
        if response.correction:
            reference_text = None if response.hides_correction else response.correction.corrected_text
        if response.correction or (reference_text and turn_result.learner_audio is not None):
            message |= {
                "learner_clip": self._clip_cache.add_clip(turn_result.learner_audio),
                "reference_clip": self._clip_cache.add_clip(reference_text),
            }
        if response.correction:
            self._clip_ids_by_text[response.correction.learner_text] = message["learner_clip"]
        if response.summary:
            message["summary"] = self._serialize_summary(response.summary)
            self._clip_cache.summary_messages = {
                "metadata": self._metadata,
                "last_turn": message,
                "advice": self._advice,
            }
        self._transport.send_committed_turn(message, turn_result.save)

    def on_meter_updated(self, meter: MeterState) -> None:
        remaining_s = meter.timeout_remaining_s and math.ceil(meter.timeout_remaining_s)
        message = {"type": "speaker_status", "active_speaker": meter.active_speaker, "timeout_remaining_s": remaining_s}
        if message != self._last_meter_message:
            self._last_meter_message = message
            timeout_s = get_response_timeout_s(self._session.lesson, self._session.state)
            self._send(message | {"response_timeout_s": timeout_s})

    def on_notice(self, text: str) -> None:
        self._send({"type": "notice", "text": text})

    def on_advice(self, text: str) -> None:
        self._advice = text
        if (messages := self._clip_cache.summary_messages) and messages["metadata"] is self._metadata:
            messages["advice"] = text
        self._send({"type": "advice", "text": text})

    def _serialize_turn(self, turn_result: TurnResult) -> JsonObject:
        response, assessment = turn_result.response, turn_result.assessment
        return self._serialize_state(turn_result.state) | {
            "type": "turn",
            "action": response.action,
            "learner_text": assessment.verbatim_text if assessment else None,
            "fluent_text": assessment.text if assessment else None,
            "unclear": bool(assessment and not assessment.is_intelligible),
            "silent": isinstance(turn_result.event, ResponseTimeout),
            "withdrawn": response.withdrawn_correction and response.withdrawn_correction.learner_text,
            "restored": response.restored_correction and response.restored_correction.learner_text,
            "correction": self._serialize_correction(response.correction)
            if response.correction and not response.hides_correction
            else None,
            "lines": [(line.line_type, strip_pause_markers(line.text)) for line in response.lines if line.is_english],
            "help": response.native_help,
        }

    def _serialize_stored_turn(self, turn: StoredTurn) -> JsonObject:
        lines = [("role", turn.reply)]
        message = {"learner_text": turn.learner_text, "lines": lines, "help": turn.native_help, "is_final": True}
        if not (correction := turn.correction):
            return message
        message["fluent_text"] = correction.learner_text
        clip_id = self._clip_ids_by_text[correction.learner_text] = self._clip_cache.add_clip(turn.recording_path)
        if turn.hides_correction:
            return message | {"action": "repeat"}
        if defers_corrections(self._session.lesson, self._session.state):
            return message
        return message | {
            "correction": self._serialize_correction(add_explanations(correction)),
            "learner_clip": clip_id,
            "reference_clip": self._clip_cache.add_clip(correction.corrected_text),
        }

    def _serialize_state(self, state: DialogueState) -> JsonObject:
        view_model = LessonViewModel(self._session.lesson, state)
        return {
            "mode": state.mode,
            "step": state.step_id,
            "progress": view_model.progress,
            "goal": serialize_bilingual_text(view_model.goal),
            "target_sentence": view_model.target_sentence,
            "frame": view_model.frame,
        }

    def _serialize_correction(self, correction: SentenceCorrection) -> JsonObject:
        explanations = dict.fromkeys(map(self._session.lesson.explain_error, correction.errors))
        # Another sentence of the answer may be wrong but uncorrected, so it is not shown as better.
        sentences = group_errors_by_sentence(
            correction.learner_text, sorted(correction.errors, key=lambda error: error.start)
        )
        return {
            "changes": diff_sentences(
                " ".join(sentence.learner_text for sentence in sentences),
                " ".join(apply_corrections(sentence.learner_text, sentence.errors) for sentence in sentences),
            ),
            "explanations": [{"en": english, "native": native} for english, native in explanations],
        }

    def _serialize_summary(self, summary: LessonSummary) -> JsonObject:
        corrections = [
            self._serialize_correction(correction)
            | {
                "learner_clip": self._clip_ids_by_text.get(correction.learner_text),
                "reference_clip": self._clip_cache.add_clip(correction.corrected_text),
            }
            for correction in summary.corrections
        ]
        self._clip_cache.drill_items = (summary.words, self._session.learner_clips) if summary.words else None
        fields = {name: getattr(summary, name) for name in ("answers", "finished", "mastered", "expressions")}
        if placement := summary.placement:
            texts = list(map(serialize_bilingual_text, placement.texts))
            fields["placement"] = {"level": placement.level, "texts": texts}
        return {"corrections": corrections, "words": list(map(self._serialize_practice_word, summary.words)), **fields}

    def _serialize_practice_word(self, word: PracticeWord) -> JsonObject:
        return {
            "word": word.word,
            "phrase": word.phrase,
            "tip": self._get_bilingual_phrase(f"tip_{word.sound}") if word.sound else None,
            "learner_clip": self._clip_cache.add_clip(self._session.learner_clips.get(word.phrase)),
            "reference_clip": self._clip_cache.add_clip(word.phrase),
        }

    def _get_bilingual_phrase(self, key: str) -> JsonObject:
        lesson = self._session.lesson
        return {"en": lesson.phrases[key][0], "native": lesson.translations.get(key, "")}
