"""Live terminal view of a spoken lesson: a scrolling transcript above a fixed status panel."""

import math
import time

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.panel import Panel
from rich.rule import Rule
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from voice_tutor.domain.scene import LocalizedText
from voice_tutor.session.lesson import LessonSession, MeterState
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.session.view_model import LessonViewModel
from voice_tutor.terminal.transcript_view import Row, TranscriptView, format_bilingual_text

REDRAW_INTERVAL_S = 0.12
METER_CELLS = 12
METER_RANGE_DB = 60
LABEL_STYLES = {"You": "bold blue", "Tutor": "bold", "Better": "bold green", "Note": "bold red"}
KEY_HELP = "a again · s slower · h help · m meaning · n skip · p pause · q stop"


class LiveView(TranscriptView):
    def __init__(self, console: Console, has_keyboard: bool, push_to_talk: bool = False) -> None:
        super().__init__(console)
        self._has_keyboard, self._push_to_talk = has_keyboard, push_to_talk
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._proposed_turn: TurnResult | None = None
        # Rendered once per turn, because the level meter redraws much more often.
        self._rendered_panel: Segments | None = None
        self._last_drawn: tuple[object, ...] = ()
        self._last_redraw_s = 0.0

    def on_session_started(self, session: LessonSession) -> None:
        super().on_session_started(session)
        self._live.start()

    def on_turn_proposed(self, turn_result: TurnResult | None) -> None:
        self._proposed_turn, self._rendered_panel = turn_result, None

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        self.on_turn_proposed(None)
        self._live.update("")
        super().on_turn_committed(turn_result)
        self.console.print()

    def on_listening(self, now_s: float) -> None:
        pass  # the panel already shows the goal

    def print_facts(self, facts: list[LocalizedText]) -> None:
        self.console.print()  # the panel already shows the facts

    def on_meter_updated(self, meter: MeterState) -> None:
        if self._rendered_panel and time.monotonic() - self._last_redraw_s < REDRAW_INTERVAL_S:
            return
        self._last_redraw_s = time.monotonic()
        status = self._build_status_line(meter)
        if not self._rendered_panel or self._last_drawn[0] != self.console.size:
            self._rendered_panel = Segments(list(self.console.render(self._build_panel())))
        if self._last_drawn != (display_state := (self.console.size, self._rendered_panel, status)):
            self._last_drawn = display_state
            self._live.update(Group(self._rendered_panel, status), refresh=True)

    def on_session_ended(self, session: LessonSession) -> None:
        self._live.stop()
        super().on_session_ended(session)

    def print_rows(self, rows: list[Row]) -> None:
        self.console.print(_build_table(rows))

    def print_summary(self, rows: list[Row]) -> None:
        summary = Panel(
            _build_table(rows), title=Text(self._get_bilingual_label("Summary", "summary")), border_style="green"
        )
        self.console.print(Padding(summary, (1, 0, 0, 0)))

    def _get_bilingual_label(self, english: str, key: str) -> str:
        return f"{english} {self.session.lesson.translations.get(key, '')}".strip()

    def _build_panel(self) -> RenderableType:
        scene = self.session.lesson.scene
        state = self._proposed_turn.state if self._proposed_turn else self.session.state
        proposed_rows: list[RenderableType] = (
            [_build_table(self.build_turn_rows(self._proposed_turn)), ""] if self._proposed_turn else []
        )
        if state.has_ended:
            return Group(*proposed_rows)
        view_model = LessonViewModel(self.session.lesson, state)
        rows = [
            ("Goal", format_bilingual_text(view_model.goal, "bold yellow")),
            ("Say", Text(view_model.target_sentence, "bold green")),
            ("Try", Text(view_model.frame, "cyan")),
        ][: 1 if self.is_text_hidden else None]
        completed_steps, total_steps = view_model.progress
        title = Text.assemble(
            (f"{scene.title.en} · {scene.role}  ", "bold"),
            ("●" * completed_steps, "green"),
            "○" * (total_steps - completed_steps),
        )
        separator = [Rule(style="dim")] if scene.facts else []
        subtitle = Text(KEY_HELP, "dim") if self._has_keyboard else None
        content = Group(*map(format_bilingual_text, view_model.facts), *separator, _build_table(rows))
        return Group(*proposed_rows, Panel(content, title=title, subtitle=subtitle, border_style="blue"))

    def _build_status_line(self, meter: MeterState) -> Text:
        if self.session.state.mode == "paused" and meter.active_speaker != "tutor":
            label = 'Paused: say "continue" or press a key', "bold yellow"
        elif meter.active_speaker == "open":
            turn_label = self._get_bilingual_label("Your turn", "your_turn")
            label = "Press Space to talk" if self._push_to_talk else turn_label, "bold green"
        elif meter.active_speaker == "learner":
            label = "Listening… Space ends" if self._push_to_talk else "Listening…", "bold blue"
        else:
            label = "The tutor is speaking", "dim"
        filled_cells = min(max(round(METER_CELLS * (1 + meter.level_db / METER_RANGE_DB)), 0), METER_CELLS)
        countdown = "" if meter.timeout_remaining_s is None else f"  help in {math.ceil(meter.timeout_remaining_s)} s"
        return Text.assemble(
            " Mic ",
            ("█" * filled_cells, "green"),
            ("░" * (METER_CELLS - filled_cells), "dim"),
            "  ",
            label,
            (countdown, "dim"),
        )


def _build_table(rows: list[Row]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", width=8)
    table.add_column()
    for label, text in rows:
        if text:
            table.add_row(Text(label, LABEL_STYLES.get(label, "bold")), text)
    return table
