"""Detection of an absent learner during a spoken lesson, on a running kiosk in real time."""

import json
import time
from collections import deque
from contextlib import suppress

import numpy as np
import pytest
from websockets.sync.client import connect

from tests.support.cli import find_files_containing, query_database
from tests.support.kiosk import KioskProcess
from tests.support.lessons import scale_to_dbfs, synthesize_speech
from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, SAMPLE_RATE, encode_pcm, split_frames

pytestmark = pytest.mark.real_time("desk")
SCENE_TOML = "".join(
    f'[[steps]]\nask = "{question}"\ngoal = "Answer."\nmodel = "{answer}"\n'
    for question, answer in [
        ("To drink?", "I'd like a cup of coffee."),
        ("And to pay?", "I'd like to pay by card."),
        ("A bag?", "No, thank you."),
        ("Anything else?", "That's all."),
    ]
)
BACKGROUND_LINES = "My brother keeps a giraffe in the garden.", "The giraffe eats leaves all day."


def test_background_speech_alone_pauses_lesson_signs_out_and_is_not_stored(data_directory):
    """The learner types, so their voice is unknown and the background speech passes the personal VAD."""
    (data_directory / "scenes").mkdir()
    (data_directory / "scenes/cafe.toml").write_text(SCENE_TOML)
    clips = [scale_to_dbfs(synthesize_speech(line, "john"), -36) for line in BACKGROUND_LINES] * 10
    noise = np.random.default_rng(0).normal(0, 1e-4, FRAME_SAMPLES).astype(np.float32)
    messages, pending_frames, active_speaker, turn_count = [], deque(), "", 0
    config = "kiosk.idle_s = 3\nlesson.hesitation_s = 600"
    with (
        KioskProcess(data_directory, config=config) as kiosk,
        connect(**kiosk.get_websocket_options(kiosk.sign_in_learner("Mei"))) as socket,
    ):
        socket.send(json.dumps({"type": "start", "scene": "cafe", "sample_rate": SAMPLE_RATE}))
        for _ in range(round(200 / FRAME_S)):
            final_count = sum("is_final" in message for message in messages)
            if active_speaker == "open" and not pending_frames and turn_count < final_count:
                if turn_count:
                    pending_frames = deque(split_frames(clips[turn_count]))
                else:
                    socket.send(json.dumps({"type": "answer", "text": "I'd like a cup of coffee."}))
                turn_count += 1
            with suppress(TimeoutError):
                while {"type": "signed_out"} not in messages and (data := socket.recv(0)):
                    messages += [json.loads(data)] if isinstance(data, str) else []
                    active_speaker = messages[-1].get("active_speaker", active_speaker)
                break
            socket.send(encode_pcm(noise + (pending_frames.popleft() if pending_frames else 0)))
            time.sleep(FRAME_S)
    turns = [message for message in messages if message.get("is_final")]
    assert any("giraffe" in (turn["learner_text"] or "") for turn in turns)
    assert turns[-1]["mode"] == "paused"
    assert turns[-1]["step"] == "step_2"
    assert messages[-1] == {"type": "signed_out"}
    stored_turns = query_database(data_directory, "SELECT said FROM turns WHERE said NOT NULL")
    assert stored_turns == [("I'd like a cup of coffee.",)]
    assert list(data_directory.glob("recordings/*/*/*")) == []
    assert find_files_containing(data_directory, "giraffe") == []
    assert kiosk.error_log == ""
