"""A data directory that version 0.1.0 wrote opens with nothing lost."""

import base64
import csv
import time

from .support import (
    EXPECTED_DIRECTORY,
    RELEASED_HOME,
    TypedSession,
    assert_contains,
    read_json,
    run_command,
    run_json_command,
    select_events,
)

DAY_S = 86_400
EXPECTED_EXPORT = read_json(EXPECTED_DIRECTORY / "export.json")


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_json_export_has_every_stored_value(released_home, tmp_path):
    run_command(released_home, "export", "--all", tmp_path / "export.json")
    assert_contains(read_json(tmp_path / "export.json"), EXPECTED_EXPORT)


def test_csv_export_has_every_column_and_row(released_home, tmp_path):
    run_command(released_home, "export", "--all", output_path := tmp_path / "export.csv")
    assert output_path.read_bytes()[:3] == b"\xef\xbb\xbf"
    assert_contains(read_csv_rows(output_path), read_csv_rows(EXPECTED_DIRECTORY / "export.csv"))


def test_anki_export_has_every_card(released_home, tmp_path):
    run_command(released_home, "export", "--all", output_path := tmp_path / "export.txt")
    expected_lines = (EXPECTED_DIRECTORY / "export.txt").read_text("utf-8").splitlines()
    assert set(expected_lines) <= set(output_path.read_text("utf-8").splitlines())


def test_learners_keep_their_profiles(released_home):
    expected_learners = read_json(EXPECTED_DIRECTORY / "learners.json")
    assert_contains(run_json_command(released_home, "learners"), expected_learners)


def test_traces_keep_their_values(released_home):
    expected_traces = read_json(EXPECTED_DIRECTORY / "traces.json")
    arguments = "traces", "--learner", "李梅"
    assert_contains(run_json_command(released_home, *arguments), expected_traces)
    assert_contains(run_json_command(released_home, *arguments, "--last", 1), expected_traces[-1:])


def test_progress_reports_the_default_learner(released_home):
    expected_progress = {
        key: value for key, value in EXPECTED_EXPORT[0].items() if key not in ("dialogues", "cards")
    }
    assert_contains(run_json_command(released_home, "progress"), expected_progress)


def test_progress_page_embeds_every_recording(released_home, tmp_path):
    page_path = tmp_path / "progress.html"
    run_command(released_home, "progress", "--learner", "李梅", "--html", page_path)
    page = page_path.read_text("utf-8")
    recordings = [path.read_bytes() for path in RELEASED_HOME.glob("recordings/*/*/*.opus")]
    assert len(recordings) == 5
    # Two lessons have identical recordings, so each is counted.
    actual_counts = [page.count(base64.b64encode(audio).decode()) for audio in recordings]
    assert actual_counts == [recordings.count(audio) for audio in recordings]


def test_built_in_lesson_resumes_with_its_retry_details_and_errors(released_home):
    with TypedSession(released_home, "practice") as session:
        expected_start = {"scene": "hotel", "learner": "李梅", "review": ["plural"]}
        assert_contains(session.events[0], expected_start)
        expected_retry = {"step": "pay", "model_sentence": "I am paying by card."}
        assert_contains(session.last_reply, expected_retry)
        # The explanation comes from the error of the answer that awaits its retry.
        assert "small words" in session.send_answer("What does that mean?")["text"]
        # Only the stored seed, with payment by card, leads to this step.
        reply = session.send_answer("I am paying by card.")
        assert_contains(reply, {"step": "declined", "action": "continue"})
        final_reply = session.skip_until(lambda _: False)
    assert final_reply["text"].count("I'd like to check in for three nights.") == 1
    assert final_reply["text"].count("I am paying by card.") == 1
    visited_steps = {event["step"] for event in select_events(session.events, "tutor")}
    assert visited_steps & {"greet", "trap_fruit", "reservation", "name", "room", "nights"} == set()
    progress = run_json_command(released_home, "progress")
    assert progress["lessons"] == EXPECTED_EXPORT[0]["lessons"]


def test_custom_lesson_resumes_with_its_details_errors_and_translation(released_home):
    with TypedSession(released_home, "practice", "--learner", "Carlos") as session:
        assert session.events[0]["scene"] == "bank"
        assert session.last_reply["step"] == "trip"
        assert "I will travel for five days." in session.last_reply["text"]
        session.send_answer("I will travel for five days.")
        # The total is the price of the currency that was caught before the checkpoint.
        assert "The service costs $4." in session.send_answer("Small notes, please.")["text"]
        final_reply = session.send_answer("I will visit my friends.")
    assert "Enjoy your pounds." in final_reply["text"]
    assert "I have been here for two weeks." in final_reply["text"]
    assert_contains(session.events[-1], {"event": "end", "completed": True})
    output = session.read_output()
    assert "The fee today is $8" in output
    assert "So you have been here for two weeks." in output  # a turn before the checkpoint
    assert "En el banco" in output
    assert "Usa el plural para más de uno." in output


def test_review_has_every_card_and_continues_its_schedule(released_home, tmp_path):
    config_path = released_home / "config.toml"
    config = config_path.read_text("utf-8").replace("[lesson]", "[lesson]\ncards_per_review = 6")
    config_path.write_text(config, "utf-8")
    with TypedSession(released_home, "review", "--learner", "李梅") as session:
        session.skip_until(lambda reply: "Yes, I have reservation" in reply["text"])
        session.send_answer("Yes, I have a reservation.")
    assert session.events[0]["scene"] == "review"
    tutor_text = " ".join(event["text"] for event in select_events(session.events, "tutor"))
    for sentence in (
        "I will visit three museum",
        "We need two menu and a table, please",
        "I am here for two week on vacation",
        "I'd like check in for three nights",
        "I paying by card",
    ):
        assert sentence in tutor_text

    run_command(released_home, "export", "--learner", "李梅", tmp_path / "export.json")
    [record] = read_json(tmp_path / "export.json")
    [card] = [card for card in record["cards"] if card["better"] == "Yes, I have a reservation."]
    assert card["reviews"] == 2
    # A card that had lost its FSRS state would be due in 2 days.
    assert (card["due"] - time.time()) / DAY_S > 7
