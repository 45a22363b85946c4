"""Prints the dialogue line by line, in color if the output is a terminal."""

import re

from rich.console import Console
from rich.text import Text

from voice_tutor.domain.events import LessonSummary, ResponseTimeout
from voice_tutor.domain.grammar_errors import SentenceCorrection, group_errors_by_sentence
from voice_tutor.domain.scene import LocalizedText, strip_pause_markers
from voice_tutor.reports.diff import render_corrections
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.session.view_model import LessonViewModel

Row = tuple[str, Text]  # (label, text)
RESUME_HISTORY_TURNS = 2  # shown when a lesson resumes
HIDDEN_TEXT_NOTE = 'The text is hidden. To see a line, say "Say that again".'
REVEALING_COMMANDS = ("again", "meaning", "query", "crisis")
LINE_STYLES = {"role": "", "coach": "cyan", "model": "bold green"}


def format_bilingual_text(text: LocalizedText, english_style: str = "") -> Text:
    return Text.assemble((text.en, english_style), (f"  {text.native}", "dim"))


class TranscriptView(SessionObserver):
    """Prints `Text` objects, never `str`, so that Rich does not parse learner input as markup."""

    def __init__(self, console: Console, is_interactive: bool = False) -> None:
        self.console, self._is_interactive = console, is_interactive
        self._last_goal_step = ""
        self.should_hide_scene_text = False

    @property
    def is_text_hidden(self) -> bool:
        return self.should_hide_scene_text and self.session.lesson.has_role

    def on_session_started(self, session: LessonSession) -> None:
        self.session, self._last_goal_step = session, ""
        scene, view_model = session.lesson.scene, LessonViewModel(session.lesson, session.state)
        heading = Text.assemble((scene.title.en, "bold"), f"  {scene.title.native}")
        self.print_rows([("Scene", heading), ("", Text(view_model.setting.native, "dim"))])
        if self.is_text_hidden:
            self.print_rows([("Note", Text(HIDDEN_TEXT_NOTE))])
        for correction in [] if self.is_text_hidden else session.state.past_corrections:
            self.print_rows([("Earlier", render_corrections(self.console, correction.learner_text, correction.errors))])
        for learner_text, reply in [] if self.is_text_hidden else session.state.recent_turns[-RESUME_HISTORY_TURNS:]:
            self.print_rows([("You", Text(learner_text, "dim")), ("Tutor", Text(reply, "dim"))])
        self.print_facts(view_model.facts)

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        self.print_rows(self.build_turn_rows(turn_result))
        if turn_result.response.summary:
            self.print_summary(self.build_summary_rows(turn_result.response.summary))

    def on_listening(self, now_s: float) -> None:
        state = self.session.state
        if state.step_id != self._last_goal_step:
            self._last_goal_step = state.step_id
            goal = LessonViewModel(self.session.lesson, state).goal
            self.print_rows([("Goal", format_bilingual_text(goal, "yellow"))])
        if self._is_interactive:
            self.console.print(Text("\nYou > ", "bold"), end="")

    def on_notice(self, text: str) -> None:
        self.print_rows([("Note", Text(text, "bold red"))])

    def on_advice(self, text: str) -> None:
        self.print_rows([("Advice", Text(text, "cyan"))])

    def on_session_ended(self, session: LessonSession) -> None:
        if session.llm_assistant and (call_repository := session.llm_assistant.call_repository).token_count:
            count = call_repository.call_count
            calls_text = f"{count} call{'s' * (count > 1)} to the language model"
            self.print_rows([("Used", Text(f"{call_repository.token_count:,} tokens in {calls_text}.", "dim"))])
        if (
            session.lesson.activity in ("scene", "talk")
            and session.turn_repository
            and session.turn_repository.is_persistence_healthy
            and not session.state.has_ended
        ):
            minutes = round(session.lesson.config.resume_s / 60)
            activity_name = "conversation" if session.state.talk else "scene"
            resume_hint = f"Start this {activity_name} again within {minutes} minutes to go on from here."
            self.console.print()
            self.print_rows([("Saved", Text(resume_hint))])

    def print_rows(self, rows: list[Row]) -> None:
        for label, text in rows:
            if text:
                prefix = Text(f"{label}: " if label else "  ", "bold")
                self.console.print(prefix + text, soft_wrap=True)

    def print_facts(self, facts: list[LocalizedText]) -> None:
        self.print_rows([("", format_bilingual_text(fact)) for fact in facts])

    def print_summary(self, rows: list[Row]) -> None:
        self.console.print(Text("\nSummary", "bold"))
        self.print_rows(rows)

    def build_turn_rows(self, turn_result: TurnResult) -> list[Row]:
        response, assessment = turn_result.response, turn_result.assessment
        rows: list[Row] = []
        if isinstance(turn_result.event, ResponseTimeout):
            rows.append(("You", Text("(no answer yet)", "dim")))
        elif assessment and not (self._is_interactive or self.is_text_hidden):
            rows.append(
                ("You", Text(assessment.verbatim_text) if assessment.is_intelligible else Text("(unclear)", "dim"))
            )
        if response.correction and not response.hides_correction:
            rows += [
                row for row in self._build_correction_rows(response.correction) if row[1].plain != response.native_help
            ]
        if self.is_text_hidden and not (assessment and assessment.command in REVEALING_COMMANDS):
            return [*rows, ("Tutor", Text("…", "dim"))]
        tutor_lines = [
            Text(strip_pause_markers(line.text), LINE_STYLES[line.line_type])
            for line in response.lines
            if line.is_english
        ]
        return [*rows, ("Tutor", Text(" ").join(tutor_lines)), ("", Text(response.native_help, "magenta"))]

    def _build_correction_rows(self, correction: SentenceCorrection) -> list[Row]:
        sentences = group_errors_by_sentence(correction.learner_text, correction.errors)
        rows = [
            ("Better", render_corrections(self.console, sentence.learner_text, sentence.errors))
            for sentence in sentences
        ]
        for english, native in dict.fromkeys(map(self.session.lesson.explain_error, correction.errors)):
            rows += [("", Text(english, "cyan")), ("", Text(native, "magenta"))]
        return rows

    def build_summary_rows(self, summary: LessonSummary) -> list[Row]:
        lesson = self.session.lesson
        error_count = sum(len(correction.errors) for correction in summary.corrections)
        result = f"{summary.answers} answered, {error_count} to correct."
        rows = [("Result", Text(result + " Scene mastered." * summary.mastered))]
        for index, text in enumerate(summary.placement.texts if summary.placement else []):
            rows.append(("" if index else "Level", format_bilingual_text(text, "" if index else "bold")))
        rows += [row for correction in summary.corrections for row in self._build_correction_rows(correction)]
        for word in summary.words:
            phrase = Text(word.phrase)
            phrase.highlight_regex(rf"\b{re.escape(word.word)}\b", "bold underline")
            rows.append(("Practice", Text.assemble((word.word, "bold"), ": ", phrase)))
            if word.sound:
                rows += [("", Text(lesson.phrases[f"tip_{word.sound}"][0], "cyan"))]
                rows += [("", Text(lesson.translations.get(f"tip_{word.sound}", ""), "magenta"))]
        return rows + [("Also try", Text(sentence, "green")) for sentence in summary.expressions]
