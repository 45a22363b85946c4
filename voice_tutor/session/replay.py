"""Derives the playback and the shadowing sentences of an ended scene from its stored turns."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, get_args

from voice_tutor.dialogue.state import get_template_values
from voice_tutor.domain.events import Assessment, Command, ResponseLine
from voice_tutor.domain.scene import render_template, split_sentences, strip_pause_markers
from voice_tutor.nlp.text.normalization import split_words
from voice_tutor.session.lesson import LessonSession
from voice_tutor.storage.transcripts import StoredTurn

BUTTON_TEXTS = {Assessment.from_command(command).text for command in get_args(Command)}
MIN_SHADOWING_WORDS, MAX_SHADOWING_WORDS = 3, 16


@dataclass(frozen=True)
class PlaybackLine:
    line: ResponseLine  # the learner's has the type "own"
    recording_path: Path | None = None


@dataclass(frozen=True)
class EndedScene:
    lesson_id: int
    questions: set[str]  # every wording of the role's scripted questions
    lines_by_reply: dict[str, list[ResponseLine]]

    @classmethod
    def from_session(cls, session: LessonSession) -> Self | None:
        """Return None unless `session` is a scene that has ended and has stored turns."""
        scene, lesson_id = session.lesson.scene, session.turn_repository and session.turn_repository.lesson_id
        if not (lesson_id and session.lesson.has_role and session.state.has_ended):
            return None
        values = get_template_values(scene, session.state)
        prompts = (render_template(variant, values) for step in scene.steps for variant in step.ask)
        questions = {sentence for prompt in prompts for sentence in split_sentences(prompt) if sentence.endswith("?")}
        return cls(lesson_id, questions, session.lines_by_reply)

    def list_playback_lines(self, turns: list[StoredTurn]) -> list[PlaybackLine]:
        """Only a reply's text is stored, so a reply from before a resume becomes one "role" line."""
        lines = []
        for turn in turns:
            if (text := turn.learner_text) and text not in BUTTON_TEXTS:
                lines.append(PlaybackLine(ResponseLine(text, "own"), turn.recording_path))
            reply_lines = self.lines_by_reply.get(turn.reply, [ResponseLine(turn.reply)])
            lines += [PlaybackLine(line) for line in reply_lines if line.is_english]
        return lines

    def list_shadowing_sentences(self, turns: list[StoredTurn], is_correct: Callable[[str], bool]) -> list[str]:
        """Return the role's questions, and the corrected or model sentences that pass `is_correct`, in order."""
        sentences = []
        for turn in turns:
            sentences += split_sentences(strip_pause_markers(turn.model_sentence))
            sentences += [sentence for sentence in split_sentences(turn.reply) if sentence in self.questions]
        return [
            sentence
            for sentence in dict.fromkeys(sentences)
            if MIN_SHADOWING_WORDS <= len(split_words(sentence)) <= MAX_SHADOWING_WORDS
            and (sentence in self.questions or is_correct(sentence))
        ]
