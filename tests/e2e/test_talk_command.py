"""The `talk` and `facts` commands, as a user runs them."""

from tests.support.cli import find_files_containing, read_events, run_cli, run_cli_json
from tests.support.mock_llm import serve_mock_llm
from tests.support.talk import build_talk_json

FACT = "The learner has a parrot."


def test_conversation_writes_events_and_facts_that_can_be_deleted(data_directory, tmp_path):
    reply = build_talk_json("Parrots are clever birds.", "Can it talk?", "Yes, it can say hello.", facts=[FACT])
    with serve_mock_llm(lambda request: request.stream_completion(reply)) as server:
        (data_directory / "config.toml").write_text("[llm]\ndeadline_s = 60")
        arguments = "talk", "pets", "--text", "--events", tmp_path / "events"
        stdout = run_cli(*arguments, stdin="Yes, I have a parrot.\nGoodbye.\n", env=server.env).stdout
    assert "Parrots are clever birds. Can it talk?" in stdout
    assert "Result: 1 answered" in stdout
    first_event, *_, last_event = read_events(tmp_path / "events")
    assert (first_event["scene"], last_event["completed"]) == ("talk", True)
    [fact] = run_cli_json("facts")
    assert fact["text"] == FACT
    assert "has no fact number 99" in run_cli("facts", "--delete", 99).stderr
    assert "Nothing is remembered" in run_cli("facts", "--delete", fact["id"]).stdout
    assert find_files_containing(data_directory, FACT.rstrip(".")) == []


def test_topics_are_listed_and_a_long_one_is_refused():
    assert "daily_routine" in run_cli("talk", "--topics").stdout
    assert "over 100 characters" in run_cli("talk", "x" * 101, "--text").stderr
