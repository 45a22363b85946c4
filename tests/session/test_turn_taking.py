"""Tests endpointing, timeouts, barge-in and echo with synthetic speech and real models, on the audio clock."""

import numpy as np
import pytest
import soxr

from tests.support.lessons import (
    LessonDriver,
    SimulatedRoom,
    build_clip,
    generate_hum,
    load_speech_models,
    scale_to_dbfs,
    synthesize_speech,
)
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text.sentences import parse_sentences
from voice_tutor.speech.audio import SAMPLE_RATE, make_silence

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
NOISE_FLOOR = scale_to_dbfs(RNG.normal(size=5 * SAMPLE_RATE), -60)
# "um" and "mm-hm" in Piper's phoneme syntax, so that both end in /m/.
UM, MM_HM = "[[ˈʌmmm]]", "[[mhˈm]]"


def generate_sneeze():
    time_s = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    return scale_to_dbfs(RNG.normal(size=len(time_s)) * np.exp(-8 * time_s), -15)


def get_reply_delay_s(driver, reply_index=0):
    """Return the seconds from the start of listening to the reply at `reply_index`."""
    return driver.replies[reply_index]["t"] - driver.get_events("listening")[reply_index]["t"]


def get_single_transcript(driver):
    """Assert that there is one learner turn, with no errors, and return its normalized transcript."""
    assert len(driver.transcripts) == 1, driver.transcripts
    assert driver.get_events("learner")[0]["errors"] == []
    return normalize_text(driver.transcripts[0])


def measure_opening_duration_s():
    return LessonDriver("hotel").run_in_room(0.1, SimulatedRoom()).get_events("listening")[0]["t"]


def test_complete_answer_gets_reply_within_400_ms():
    answer = synthesize_speech("I'd like to stay for two nights.")
    driver = LessonDriver("hotel", "nights").play_clips(answer)
    assert driver.actions == ["continue"]
    assert get_reply_delay_s(driver) - len(answer) / SAMPLE_RATE < 0.4


@pytest.mark.parametrize(
    ("first_part", "second_part"), [("I would like", "a room."), ("I would like a double", "room, please.")]
)
def test_mid_sentence_pause_does_not_end_turn(first_part, second_part):
    speech = build_clip(first_part, 1.6, second_part)
    driver = LessonDriver("hotel").play_clips(speech)
    assert "room" in get_single_transcript(driver)
    assert driver.actions == ["continue"]
    assert get_reply_delay_s(driver) > len(speech) / SAMPLE_RATE - 0.1


def test_one_second_gaps_between_words_do_not_end_turn():
    parts = [
        part for word in ("I", "would", "like", "to", "check", "in.") for part in (synthesize_speech(word, "john"), 1.0)
    ]
    driver = LessonDriver("hotel").play_clips(build_clip(*parts))
    assert len(driver.transcripts) == 1
    assert get_reply_delay_s(driver) > len(build_clip(*parts[:-1])) / SAMPLE_RATE - 0.2


@pytest.mark.parametrize(
    ("first_part", "second_part"), [("I'm here to", "attend a trade fair."), ("Do you know how", "far away it is?")]
)
def test_mid_sentence_pause_is_not_transcribed_as_sentence_boundary(first_part, second_part):
    for voice in "kristin", "john":
        clip = build_clip(0.5, synthesize_speech(first_part, voice), 1.6, synthesize_speech(second_part, voice))
        transcript = load_speech_models().recognizers.recognize_recording(clip).text
        assert len(parse_sentences(transcript)) == 1, transcript


def test_incomplete_utterance_gets_prompt_and_is_joined_with_continuation():
    fragment = synthesize_speech("I would like a")
    driver = LessonDriver("hotel").play_clips(fragment, synthesize_speech("room for two nights."))
    assert driver.replies[0]["text"] == "Go on."
    assert get_reply_delay_s(driver) - len(fragment) / SAMPLE_RATE == pytest.approx(3, abs=0.2)
    assert get_single_transcript(driver).startswith("i would like a room")


def test_response_timeout_starts_at_last_word_of_fragment():
    fragment = build_clip(2.0, "I would like a")
    driver = LessonDriver("hotel").play_clips(fragment, make_silence(1))
    assert driver.actions == ["clarify", "model"]
    last_word_s = driver.get_events("listening")[0]["t"] + len(fragment) / SAMPLE_RATE
    assert driver.replies[1]["t"] - last_word_s == pytest.approx(15, abs=0.3)


def test_speech_resumed_early_in_reply_is_assessed_as_one_turn():
    room = SimulatedRoom(
        (0, "ends", 0.2, synthesize_speech("I'd like to check in.")),
        (1, "starts", 0.8, synthesize_speech("I have a reservation.")),
    )
    driver = LessonDriver("hotel").run_in_room(14, room)
    assert get_single_transcript(driver) == "i'd like to check in i have a reservation"
    assert [reply["step"] for reply in driver.replies] == ["name"]


def test_wait_command_extends_timeout_beyond_40_s():
    driver = LessonDriver("hotel").play_clips(
        synthesize_speech("Give me a minute."), build_clip(40.0, "I'd like to check in.")
    )
    assert driver.actions == ["command", "continue"]
    assert [event["score"] for event in driver.get_events("learner")] == [None, 100]


def test_answer_of_180_ms_is_recognized():
    samples = synthesize_speech("No.", length_scale=0.5)
    peak_index = np.convolve(samples**2, np.ones(int(0.18 * SAMPLE_RATE)), "valid").argmax()
    driver = LessonDriver("airport", "declare").play_clips(
        build_clip(1.0, samples[peak_index:][: int(0.18 * SAMPLE_RATE)])
    )
    assert (get_single_transcript(driver), driver.actions) == ("no", ["continue"])


@pytest.mark.parametrize("echo_db", [None, -15])
def test_answer_starting_at_end_of_playback_keeps_first_word(echo_db):
    room = SimulatedRoom(
        (0, "ends", 0, synthesize_speech("Three nights, please.")),
        echo_db=echo_db,
        reverb_time_s=0.3,
        noise=NOISE_FLOOR,
    )
    assert get_single_transcript(LessonDriver("hotel", "nights").run_in_room(9, room)) == "three nights please"


@pytest.mark.parametrize(
    "make_clip",
    [
        pytest.param(lambda: make_silence(1), id="silence"),
        pytest.param(lambda: build_clip(5.0, generate_sneeze()), id="sneeze"),
        pytest.param(lambda: build_clip(5.0, UM), id="um"),
        pytest.param(lambda: scale_to_dbfs(generate_hum(17), -30), id="hum"),
        pytest.param(lambda: build_clip(2.0, scale_to_dbfs(RNG.normal(size=3 * SAMPLE_RATE), -30)), id="room noise"),
    ],
)
def test_response_timeout_fires_at_15_s_despite_non_speech_audio(make_clip):
    driver = LessonDriver("hotel").play_clips(make_clip())
    assert (driver.transcripts, driver.actions) == ([], ["model"])
    assert get_reply_delay_s(driver) == pytest.approx(15, abs=0.3)


def test_response_timeout_does_not_fire_during_speech():
    assert LessonDriver("hotel").play_clips(build_clip(14.5, "I'd like to check in, please.")).actions == ["continue"]


def test_unintelligible_speech_gets_clarification_request():
    driver = LessonDriver("hotel").play_clips(synthesize_speech("[[bləmɚ ɡɹəmʌb nəvɚm]]"))
    assert driver.replies[0]["text"] == "Sorry, could you say that again?"
    assert driver.get_events("learner")[0]["score"] is None


def test_spoken_chinese_gets_reference_answer_and_stays_on_step():
    chinese_clip = synthesize_speech("[[wˈɔ ɕˈjɑŋ jˈaʊ ˈi ɡə fˈɑŋ dʒˈjɛn]]")
    driver = LessonDriver("hotel").play_clips(chinese_clip, chinese_clip)
    assert "model" in driver.actions
    assert driver.replies[-1]["step"] == "greet"


def test_accented_english_is_transcribed_as_english():
    driver = LessonDriver("hotel", "nights").play_clips(
        synthesize_speech("[[ˈaɪ wˈʊdə lˈaɪkə tu stˈeɪ fɔ sɹˈi nˈaɪtsə]]")
    )
    assert driver.transcripts[0].isascii()
    assert driver.replies[0]["step"] == "pay"


@pytest.mark.parametrize("backchannel", [MM_HM, "Okay."])
def test_backchannel_is_neither_answer_nor_barge_in(backchannel):
    driver = LessonDriver("hotel").run_in_room(5, SimulatedRoom((0, "starts", 3, synthesize_speech(backchannel))))
    assert driver.transcripts == []
    assert driver.get_events("listening")[0]["t"] == pytest.approx(measure_opening_duration_s(), abs=0.1)


def test_barge_in_on_headset_stops_playback():
    driver = LessonDriver("hotel").run_in_room(
        9, SimulatedRoom((0, "starts", 3, synthesize_speech("I'd like to check in, please.")))
    )
    assert driver.get_events("listening")[0]["t"] < 4.5 < measure_opening_duration_s()
    assert get_single_transcript(driver) == "i'd like to check in please"


@pytest.mark.parametrize(
    ("echo_db", "delay_s", "reverb_time_s"), [(-15, 0.05, 0), (-15, 0.25, 0.3), (0, 0.12, 0.6), (-30, 0.4, 0.3)]
)
def test_playback_echo_is_not_transcribed(echo_db, delay_s, reverb_time_s):
    room = SimulatedRoom(echo_db=echo_db, echo_delay_s=delay_s, reverb_time_s=reverb_time_s, noise=NOISE_FLOOR)
    driver = LessonDriver("hotel").run_in_room(40, room)
    assert (driver.transcripts, driver.actions) == ([], ["model", "model"])
    assert driver.get_events("listening")[0]["t"] == pytest.approx(measure_opening_duration_s(), abs=0.1)
    assert get_reply_delay_s(driver, 1) == pytest.approx(15, abs=0.3)


def test_much_quieter_background_speech_is_ignored():
    driver = LessonDriver("hotel").play_clips(
        synthesize_speech("I'd like to check in."), 0.06 * synthesize_speech("Yes, I have a reservation.")
    )
    assert driver.actions == ["continue", "model"]


def test_muted_microphone_is_reported_once_and_does_not_change_timeout():
    driver = LessonDriver("hotel").play_clips(make_silence(1), make_silence(1))
    first_reply, second_reply = driver.replies
    assert "muted" in first_reply["text"]
    assert "muted" not in second_reply["text"]
    assert get_reply_delay_s(driver, 1) == pytest.approx(15, abs=0.3)
    assert "muted" not in LessonDriver("hotel").play_clips(NOISE_FLOOR).replies[0]["text"]


def test_resume_command_ends_pause_after_three_timeouts():
    driver = LessonDriver("hotel").play_clips(
        *[make_silence(1)] * 3, build_clip(30.0, "Let's continue."), synthesize_speech("I'd like to check in.")
    )
    assert driver.actions == ["model", "model", "command", "command", "continue"]


def test_spoken_name_is_accepted_but_not_stored():
    driver = LessonDriver("hotel", "name").play_clips(synthesize_speech("My name is Zhang Wei."))
    assert driver.actions == ["continue"]
    assert "name" not in driver.session.state.slot_values


def test_slower_command_lengthens_playback():
    driver = LessonDriver("hotel", "nights").play_clips(
        synthesize_speech("Could you say that again?"), synthesize_speech("Slower, please.")
    )
    end_times_s = [event["t"] for event in driver.get_events("listening")]
    normal_duration_s, slower_duration_s = (
        end_s - reply["t"] for reply, end_s in zip(driver.replies, end_times_s[1:], strict=True)
    )
    assert slower_duration_s > normal_duration_s


def test_narrowband_input_is_recognized():
    narrowband_clip = soxr.resample(
        soxr.resample(synthesize_speech("I'd like to check in."), SAMPLE_RATE, 8000), 8000, SAMPLE_RATE
    )
    assert LessonDriver("hotel").play_clips(0.1 * narrowband_clip).actions == ["continue"]


def test_push_to_talk_captures_only_between_key_presses():
    def press_talk_key(voice_session):
        voice_session.toggle_talk_key()

    driver = LessonDriver("hotel", "nights")
    voice_session = load_speech_models().create_voice_session(driver.session)
    voice_session.push_to_talk = True
    room = SimulatedRoom(
        (0, "ends", 0.5, synthesize_speech("Five nights, please.")),
        (0, "ends", 3, press_talk_key),
        (0, "ends", 3.2, build_clip("Two nights.", 1.0, "Thank you.")),
        (0, "ends", 8, press_talk_key),
    )
    assert get_single_transcript(driver.run_in_room(14, room, voice_session)) == "two nights thank you"
    assert get_reply_delay_s(driver) == pytest.approx(8, abs=0.2)
