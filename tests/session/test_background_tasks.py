"""The exception of a background task reaches the task's owner."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.support.lessons import LessonDriver
from voice_tutor.session.latest_task import LatestTask
from voice_tutor.session.playback import PlaybackQueue
from voice_tutor.web.lesson_connection import LessonConnection

pytestmark = pytest.mark.fast


async def raise_error(*_):
    raise RuntimeError("injected fault")


def test_error_of_replaced_task_is_raised_once():
    async def run_tasks():
        latest_task = LatestTask()
        latest_task.start_task(raise_error())
        await latest_task.wait_for_task()
        latest_task.start_task(asyncio.sleep(0))
        with pytest.raises(RuntimeError, match="injected fault"):
            latest_task.reap_if_done()
        await latest_task.wait_for_task()
        latest_task.reap_if_done()
        assert not latest_task

    asyncio.run(run_tasks())


def test_prefetch_error_is_raised_at_next_frame():
    async def prefetch_line():
        synthesizer = SimpleNamespace(is_busy=False, split_lines=lambda lines, *_: lines, synthesize_chunk=raise_error)
        playback = PlaybackQueue(synthesizer, output=object(), learner_clips={}, has_role=False)
        playback.prefetch_lines(["Hello."], 1.0)
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="injected fault"):
            playback.pop_frame()

    asyncio.run(prefetch_line())


def test_error_of_connection_task_ends_lesson_and_is_raised():
    connection = LessonConnection(*[Mock()] * 5)
    connection._run_lesson, connection._report_outages = lambda: asyncio.sleep(10), raise_error
    with pytest.raises(RuntimeError, match="injected fault"):
        asyncio.run(connection.serve_lesson())
    assert connection._tasks["lesson"].cancelled()


def test_synthesis_error_in_text_lesson_is_logged(caplog):
    synthesizer = SimpleNamespace(split_lines=lambda lines, *_: lines, synthesize_chunk=raise_error)
    connection = LessonConnection(Mock(**{"speech_engines.synthesizer": synthesizer}), *[Mock()] * 4)
    asyncio.run(connection._speak_lines(LessonDriver("restaurant").session, ["Hello."]))
    assert "RuntimeError: injected fault" in caplog.text
