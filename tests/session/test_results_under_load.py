"""Load delays assessment, but does not change the stored results."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from voice_tutor.models.training import get_text_models, read_tsv

from tests.support.cli import BENCHMARK_DATA_DIRECTORY, query_database
from tests.support.lessons import LessonDriver, load_speech_models, synthesize_speech
from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.cli.lesson_runner import LessonRequest, open_lesson_runner
from voice_tutor.config import load_settings
from voice_tutor.session import recorded_audio
from voice_tutor.session.audio_verification import AudioVerifier
from voice_tutor.session.lesson import SessionObserver
from voice_tutor.session.voice import VoiceSession

TURNS_QUERY = (
    "SELECT said, score, first_try_score, turns.words, model_sentence, pronunciation,"
    " (SELECT group_concat(wrong) FROM errors WHERE turn_id = turns.id) FROM turns"
    " LEFT JOIN deliveries ON turn_id = turns.id JOIN learners ON learners.id = turns.learner_id"
    " WHERE name = ? AND said NOT NULL ORDER BY turns.id"
)
SCENE_TOML = "".join(
    f'[[steps]]\nask = "{question}"\ngoal = "Answer."\nmodel = "{answer}"\n'
    for question, answer in [
        ("How will you pay?", "I want to pay by credit card."),
        ("To drink?", "I would like a cup of tea."),
    ]
)


def test_concurrent_text_lessons_store_same_results_as_without_load(kiosk):
    rows = [row for row in read_tsv(BENCHMARK_DATA_DIRECTORY / "scene_errors.tsv") if row["scene"] == "hotel"]
    lines = [row["wrong"] for row in random.Random(0).sample(rows, 30)]
    guests, barrier = [kiosk.sign_in_learner() for _ in lines], threading.Barrier(len(lines))

    def send_answer(client, line):
        with kiosk.open_text_lesson(client) as lesson:
            barrier.wait()
            lesson.send_answer(line)

    [(last_id,)] = query_database(kiosk.data_directory, "SELECT coalesce(max(id), 0) FROM turns")
    with ThreadPoolExecutor(len(lines)) as executor:
        list(executor.map(send_answer, guests, lines))
    stored_turns = query_database(
        kiosk.data_directory,
        "SELECT seed, said, score, (SELECT count(*) FROM errors WHERE turn_id = turns.id)"
        " FROM turns JOIN lessons ON lessons.id = lesson_id WHERE turns.id > ? AND said NOT NULL",
        last_id,
    )
    assert len(stored_turns) == len(lines)
    for seed, text, score, error_count in stored_turns:
        [expected_event] = LessonDriver("hotel", seed=seed).type_lines(text).get_events("learner")
        assert score == expected_event["score"], text
        assert error_count == len(expected_event["errors"]), text


def test_delayed_verification_withholds_scores_then_stores_same_results_as_without_load(data_directory, monkeypatch):
    """Every reply precedes its acoustic verification, as it does when Whisper auto-corrects an error."""
    (data_directory / "scenes").mkdir()
    (data_directory / "scenes/cafe.toml").write_text(SCENE_TOML)
    (data_directory / "config.toml").write_text("[lesson]\naccuracy_to_master = 0.5\n")
    original_verify = AudioVerifier.verify_during_reply

    def get_records(name):
        query = "SELECT completed, mastered FROM lessons JOIN learners ON learners.id = learner_id"
        return query_database(data_directory, TURNS_QUERY, name), query_database(
            data_directory, f"{query} WHERE name = ?", name
        )

    async def run_lesson(name, is_released):
        clips = iter([synthesize_speech("I want pay by credit card."), synthesize_speech("I would like a cup of tea.")])

        async def verify_after_release(*arguments):
            await is_released.wait()
            await original_verify(*arguments)

        async def wait_without_verification(voice_session):
            tasks = (voice_session._analysis_task.task, voice_session._playback.synthesis_task.task)
            await (asyncio.gather(*filter(None, tasks)) if not is_released.is_set() else original_wait(voice_session))

        original_wait = VoiceSession.wait_until_idle
        with (
            monkeypatch.context() as patch,
            open_lesson_runner(LessonRequest(load_settings(), "cafe", name, seed=0)) as lesson_runner,
        ):
            patch.setattr(AudioVerifier, "verify_during_reply", verify_after_release)
            patch.setattr(VoiceSession, "wait_until_idle", wait_without_verification)
            lesson_runner.models = get_text_models()
            session = next(lesson_runner.iter_sessions(SessionObserver()))
            with load_speech_models().create_voice_session(session) as voice_session:
                await recorded_audio.run_recorded_session(voice_session, lambda: next(clips, None))
            early_records = get_records(name)
            is_released.set()
            await session.wait_for_verifications()
        return early_records, get_records(name)

    monkeypatch.setattr(Assessor, "_choose_verification_timing", lambda *_: "after")
    (already_released := asyncio.Event()).set()
    _, expected_records = asyncio.run(run_lesson("Idle", already_released))
    (early_turns, early_lessons), delayed_records = asyncio.run(run_lesson("Under load", asyncio.Event()))
    assert [turn[-1] for turn in expected_records[0]] == ["want pay", None]
    assert expected_records[1] == [(1, 1)]
    assert [turn[1:3] for turn in early_turns] == [(None, None)] * 2
    assert early_lessons == [(1, 0)]
    assert delayed_records == expected_records
