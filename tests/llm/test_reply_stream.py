"""Tests that `ReplyStream` observes how its background task ends."""

import asyncio
from unittest.mock import Mock

import pytest

from voice_tutor.llm.reply_stream import ReplyStream
from voice_tutor.llm.response_parser import ROLE_PLAY_FORMAT

pytestmark = pytest.mark.fast


async def run_failing_request(should_cancel):
    stream, runner = ReplyStream(ROLE_PLAY_FORMAT), Mock(**{"request_reply.side_effect": KeyError("choices")})
    stream.start_request(runner, [], Mock(), timeout_s=60)
    if should_cancel:
        stream.cancel_request()
    await asyncio.wait_for(stream.wait_until(lambda reply: reply.sentences), 10)
    return stream


def test_unexpected_exception_is_logged_and_fails_reply(caplog):
    assert asyncio.run(run_failing_request(should_cancel=False)).has_failed
    assert "KeyError: 'choices'" in caplog.text


def test_cancellation_before_task_starts_wakes_waiter():
    assert not asyncio.run(run_failing_request(should_cancel=True)).has_failed
