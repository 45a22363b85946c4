"""Builds lesson sessions for the CLI from the scene catalog, models, storage and observers."""

import asyncio
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rich.console import Console

from voice_tutor.bootstrap import create_llm_router, load_text_models
from voice_tutor.cli import draft_runner
from voice_tutor.config import Settings, get_data_directory, get_database_path
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.dialogue.daily_practice import PartType, get_following_part
from voice_tutor.domain.scene import Scene
from voice_tutor.domain.talk import TalkRequest
from voice_tutor.nlp.text_models import TextModels
from voice_tutor.reports.output_files import check_output_path
from voice_tutor.session import daily_practice
from voice_tutor.session.event_log import EventLog
from voice_tutor.session.factory import SessionFactory, SessionPlan, count_due_items
from voice_tutor.session.learner_scenes import DRAFT_ID_PREFIX, LearnerScenes
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.replay import EndedScene
from voice_tutor.storage import erasure, learners, lessons, llm_calls, review_cards, transcripts
from voice_tutor.storage.connection import DiskFullError, format_day, open_database
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.store import Store
from voice_tutor.terminal import text_input
from voice_tutor.terminal.transcript_view import TranscriptView


@dataclass(frozen=True)
class LessonRequest:
    settings: Settings
    scene_id: str | None = None
    learner_name: str | None = None
    events_path: Path | None = None
    seed: int | None = None
    skip_resume: bool = False
    is_persistent: bool = True
    is_review: bool = False
    is_daily: bool = False  # today's practice
    talk: TalkRequest | None = None
    scene_description: str | None = None  # a situation for the LLM to draft a scene for
    is_continuous: bool = False
    should_shadow: bool = False  # whether shadowing follows a completed scene
    is_text_hidden: bool = False
    is_spoken: bool = True
    clock: Callable[[], float] = time.time


class NoReviewDueError(Exception):
    """No review item is due. Reported as information, not as a `UserError`."""


class LessonRunner:
    """Validates a `LessonRequest` on construction and defers model loading to the first session."""

    def __init__(self, request: LessonRequest, stack: ExitStack) -> None:
        self._request, self._lesson_config, self._clock = request, request.settings.lesson, request.clock
        self._catalog = SceneCatalog(get_data_directory() / "scenes")
        # A learner's own scene can be loaded only once the database is open.
        is_own_scene = (request.scene_id or "").strip().lower().startswith(DRAFT_ID_PREFIX)
        self._scene = None if request.scene_id is None or is_own_scene else self._catalog.load_scene(request.scene_id)
        self._event_logs: list[SessionObserver] = []
        if request.events_path:
            check_output_path(request.events_path)
        self._recordings: RecordingStore | None = None
        self._warning = ""
        try:
            self._open_storage(stack, get_database_path() if request.is_persistent else None)
        except DiskFullError as error:
            self._open_storage(stack, None)
            self._warning = f"Answers, errors and recordings are not being saved. {error}"
        if request.scene_id and is_own_scene:
            self._scene = self._learner_scenes.load_scene(request.scene_id)
        if request.events_path:
            self._event_logs = [EventLog(stack.enter_context(request.events_path.open("w", encoding="utf-8")))]
        if request.is_review:
            self._require_due_review()

    def _open_storage(self, stack: ExitStack, database_path: Path | None) -> None:
        settings, name = self._request.settings, self._request.learner_name
        recordings = stack.enter_context(closing(RecordingStore(get_data_directory() / "recordings")))
        if database_path:
            recordings.delete_expired(self._clock(), settings.recording_days)
        with ExitStack() as attempt_stack:
            self._db = attempt_stack.enter_context(open_database(database_path))
            if self._request.is_review and name:
                learners.find_learner(self._db, name)  # raises for an unknown `name`
            if similar_name := name and learners.find_similar_name(self._db, name):
                print(
                    f"'{name}' is a new learner, but not the default. Did you mean '{similar_name}'?", file=sys.stderr
                )
            self._learner = learners.get_or_create_learner(self._db, name, self._clock(), as_default=not similar_name)
            erasure.finish_erasures(self._db, recordings)
            llm_calls.delete_expired_calls(self._db, self._clock(), settings.llm.trace_days)
            stack.enter_context(attempt_stack.pop_all())
        self._recordings = recordings if database_path and settings.recordings else None

    @property
    def is_recording(self) -> bool:
        return self._request.settings.recordings and self._learner.profile.recordings

    @property
    def _learner_scenes(self) -> LearnerScenes:
        return LearnerScenes(self._db, self._learner, self._catalog)

    @cached_property
    def models(self) -> TextModels:
        return load_text_models()

    @cached_property
    def _factory(self) -> SessionFactory:
        request = self._request
        llm = create_llm_router(request.settings) if request.is_persistent else None
        review_cards.recheck_cards(self._db, self._learner, self.models.corrector.is_correct)
        return SessionFactory(
            Store(self._db), get_data_directory(), self._lesson_config, self._clock, self.models, llm, self._recordings
        )

    def iter_sessions(self, view: SessionObserver) -> Iterator[LessonSession]:
        """Yield the sessions to run: scene selection if needed, lesson, shadowing or pronunciation drill.

        The sequence repeats if `request.is_continuous`. With `request.is_daily`, today's practice comes first.
        """
        request, factory, is_spoken = self._request, self._factory, self._request.is_spoken
        if request.is_daily and not ((yield from self._iter_daily_sessions(view)) and request.is_continuous):
            return
        scene, talk = self._scene or self._find_interrupted_scene(), request.talk
        activity = "scene" if scene else "review" if request.is_review else "talk" if talk else ""
        greeting_type = "returning" if lessons.has_history(self._db, self._learner) else "first"
        description, greeting_type = request.scene_description, "next" if request.is_daily else greeting_type
        while True:
            offer = None
            if description:
                if isinstance(result := draft_runner.draft_or_offer(factory, self._learner, description), Scene):
                    scene, activity = result, "scene"
                else:
                    offer = result
            if not activity:
                selection_plan = (
                    offer.plan if offer else factory.plan_scene_selection(self._learner, greeting_type, is_spoken)
                )
                yield (selection_session := self._create_session(selection_plan, [view]))
                if (
                    selection_session.state.mode != "completed"
                    or selection_session.state.slot_values["next"] == "leave"
                ):
                    return
                profile = self._learner.profile.model_copy(update={"speed": selection_session.state.speed})
                self._learner = replace(self._learner, profile=profile)
                choice = selection_session.state.slot_values
                if choice["next"] == "draft":
                    description = choice["description"]
                    continue
                activity, talk = choice["next"], offer.talk if offer else None
                scene = self._learner_scenes.load_scene(choice["scene"]) if activity == "scene" else None
            plan: SessionPlan | None
            if scene:
                plan = factory.plan_lesson(self._learner, scene, request.seed, request.skip_resume)
            elif activity == "talk":
                plan = factory.plan_talk(self._learner, talk or TalkRequest(), request.seed, request.skip_resume)
            elif not (plan := factory.plan_review(self._learner, is_spoken)):
                # The recheck, or another process, removed the last due card.
                raise NoReviewDueError(f"{self._learner.name} has no sentences to review now.")
            if not ((yield from self._iter_lesson_sessions(plan, view)) and request.is_continuous):
                return
            scene, talk, description, activity, greeting_type = None, None, None, "", "next"

    def _iter_daily_sessions(self, view: SessionObserver) -> Generator[LessonSession, None, bool]:
        """Yield the sessions of today's practice. Return False as soon as one is not completed."""
        request, factory = self._request, self._factory
        earliest: PartType | None = "review" if request.skip_resume else None
        while True:
            part = daily_practice.select_part(factory, self._learner, earliest, request.is_spoken)
            plan = daily_practice.plan_part(
                factory, self._learner, part, request.is_spoken, request.seed, request.skip_resume
            )
            if not (yield from self._iter_lesson_sessions(plan, view)):
                return False
            if not (earliest := get_following_part(plan.lesson.activity)):
                return True

    def _iter_lesson_sessions(self, plan: SessionPlan, view: SessionObserver) -> Generator[LessonSession, None, bool]:
        """Yield the lesson of `plan`, then its shadowing or pronunciation drill. Return whether all completed."""
        yield (session := self._create_session(plan, [view, *self._event_logs]))
        if plan.source_scene:
            draft_runner.print_keep_hint(self._learner_scenes, self._learner, plan.source_scene)
        if session.state.mode != "completed":
            return False
        # Reload the profile: the lesson may have changed `level` and `speed`.
        self._learner = learners.get_learner(self._db, self._learner.id) or self._learner
        if shadowing_plan := self._request.should_shadow and self._plan_shadowing(session):
            yield (session := self._create_session(shadowing_plan, [view]))
        elif self._request.is_spoken and session.summary and session.summary.words:
            drill = self._factory.plan_word_practice(self._learner, session.summary.words, session.learner_clips)
            drill = replace(drill, lesson=replace(drill.lesson, is_last_activity=plan.lesson.is_last_activity))
            yield (session := self._create_session(drill, [view]))
        return session.state.mode == "completed"

    def _plan_shadowing(self, session: LessonSession) -> SessionPlan | None:
        if not (scene := EndedScene.from_session(session)):
            return None
        turns = transcripts.list_stored_turns(self._db, self._learner, scene.lesson_id, self._recordings)
        return self._factory.plan_shadowing(self._learner, scene, turns)

    def _create_session(self, plan: SessionPlan, observers: list[SessionObserver]) -> LessonSession:
        if self._request.is_continuous or (self._request.should_shadow and plan.lesson.has_role):
            plan = replace(plan, lesson=replace(plan.lesson, is_last_activity=False))
        session = self._factory.create_session(plan, self._factory.load_scene_models(plan), observers)
        if session.turn_repository:
            session.turn_repository.warning = self._warning
        return session

    def _find_interrupted_scene(self) -> Scene | None:
        request = self._request
        if request.skip_resume or request.is_review or request.talk or request.scene_description:
            return None
        scene_id = lessons.find_resumable_scene(self._db, self._learner, self._lesson_config, self._clock())
        return (
            self._learner_scenes.load_scene(scene_id) if scene_id and self._learner_scenes.has_scene(scene_id) else None
        )

    def _require_due_review(self) -> None:
        query_args = self._db, self._learner, self._lesson_config, self._clock()
        due_count, next_due_timestamp = count_due_items(*query_args, self._request.is_spoken)
        if due_count:
            return
        message = f"{self._learner.name} has no sentences to review now."
        if count_due_items(*query_args, is_spoken=True)[0]:
            message += " Some words are due, to be said aloud: leave out --text."
        elif next_due_timestamp:
            message += f" The next is due on {format_day(next_due_timestamp)}."
        raise NoReviewDueError(message)


@contextmanager
def open_lesson_runner(request: LessonRequest) -> Iterator[LessonRunner]:
    with ExitStack() as stack:
        yield LessonRunner(request, stack)


def run_text_lessons(request: LessonRequest) -> None:
    console = Console(highlight=False)
    view = TranscriptView(console, is_interactive=console.is_terminal and sys.stdin.isatty())
    answers = text_input.read_input_lines(sys.stdin)
    with open_lesson_runner(replace(request, is_spoken=False)) as lesson_runner, asyncio.Runner() as async_runner:
        for session in lesson_runner.iter_sessions(view):
            with session:
                text_input.run_text_session(session, answers, async_runner.run)
