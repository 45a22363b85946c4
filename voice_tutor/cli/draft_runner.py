"""Drafts a learner's scene from the terminal."""

import asyncio
import shlex
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace

from voice_tutor.authoring.learner_drafts import MAX_DESCRIPTION_LENGTH, DraftError, draft_learner_scene
from voice_tutor.authoring.nearest_activity import find_nearest_activity
from voice_tutor.bootstrap import print_warning
from voice_tutor.config import get_database_path
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.scene import Scene
from voice_tutor.domain.talk import TalkRequest
from voice_tutor.errors import UserError
from voice_tutor.session.factory import SessionFactory, SessionPlan
from voice_tutor.session.learner_scenes import LearnerScenes
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.learners import DEFAULT_NAME, Learner
from voice_tutor.storage.store import DatabaseError, Store

INTERRUPT_POLL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class NearestOffer:
    plan: SessionPlan  # of the scene selection that makes the offer
    talk: TalkRequest | None  # None if it offers a scene


def draft_or_offer(factory: SessionFactory, learner: Learner, description: str) -> Scene | NearestOffer:
    """Return a scene drafted from `description`, or else an offer of the nearest scene or topic."""
    learner_scenes, description = factory.get_learner_scenes(learner), description[:MAX_DESCRIPTION_LENGTH]
    if factory.llm:
        print("Writing your scene. Please wait: it can take a minute.", flush=True)
    try:
        return learner_scenes.load_scene(_wait_for_draft(factory, learner, description))
    except DraftError as error:
        if str(error):
            print_warning(str(error))
        failure_sentence = load_prompt_file("drafting")["failures"][error.reason]
    nearest = find_nearest_activity(description, learner_scenes.list_scenes(), factory.models)
    plan = factory.plan_nearest_offer(learner, nearest, failure_sentence)
    return NearestOffer(plan, None if isinstance(nearest, Scene) else TalkRequest(nearest.id))


def print_keep_hint(learner_scenes: LearnerScenes, learner: Learner, scene: Scene) -> None:
    """Print the command that keeps `scene`, if it is a draft that `learner` has not kept."""
    if scene.id in learner_scenes.draft_ids and scene.id not in learner_scenes.kept_ids:
        learner_option = f" --learner {shlex.quote(f'{learner.name} {learner.student_id}'.strip())}" * (
            learner.name != DEFAULT_NAME
        )
        print(f"To keep this scene: voice-tutor scenes keep {scene.id}{learner_option}", flush=True)


def _wait_for_draft(factory: SessionFactory, learner: Learner, description: str) -> str:
    """Return the new scene's id, or raise `DraftError`.

    A spoken lesson calls this inside its event loop, so the draft has its own thread, loop and database connection.
    """
    if not factory.llm:
        raise DraftError("no_model")
    future = Future[str]()

    def run_draft() -> None:
        try:
            with open_database(get_database_path()) as db:
                future.set_result(
                    asyncio.run(draft_learner_scene(replace(factory, store=Store(db)), learner, description))
                )
        except (UserError, DatabaseError) as error:
            future.set_exception(DraftError("failed", str(error)))
        except Exception as error:
            future.set_exception(error)

    (thread := threading.Thread(target=run_draft, daemon=True)).start()
    while thread.is_alive():
        thread.join(INTERRUPT_POLL_INTERVAL_S)
        with suppress(RuntimeError):  # no event loop is running, so Ctrl-C raises by itself
            if (task := asyncio.current_task()) and task.cancelling():
                raise KeyboardInterrupt
    return future.result()
