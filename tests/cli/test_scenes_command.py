"""Tests `scenes new` and `scenes check`."""

import json

from tests.support.cli import run_cli
from tests.support.learner import ScriptedLearner
from tests.support.mock_llm import serve_mock_llm
from tests.support.scene_files import BANK_SCENE, write_scene_file
from voice_tutor.content.scene_catalog import SceneCatalog


def test_starter_scene_passes_check_is_not_overwritten_and_is_playable(data_directory):
    assert run_cli("scenes", "new", "cafe").returncode == 0
    assert "already" in run_cli("scenes", "new", "Cafe").stderr
    assert "name" in run_cli("scenes", "new", "../cafe").stderr
    result = run_cli("scenes", "check")
    assert result.returncode == 0
    assert "no mistakes" in result.stdout
    events = ScriptedLearner().type_answers("cafe", "One tea for me.", "No.", "Is cash okay?")
    assert events.actions == ["continue"] * 2 + ["scene_end"]
    assert "One tea" in events.tutor_text


def test_check_reports_every_diagnostic_in_every_file(data_directory):
    write_scene_file(data_directory, BANK_SCENE.replace("goal =", "gaol ="))
    write_scene_file(data_directory, BANK_SCENE, "good.toml")
    write_scene_file(data_directory, BANK_SCENE, "notes.txt")
    result = run_cli("scenes", "check")
    assert result.returncode == 1
    assert result.stderr.count("'gaol'") == 3
    listed_scenes = json.loads(run_cli("scenes", "--json").stdout)
    assert [scene["id"] for scene in listed_scenes] == sorted([*SceneCatalog().scene_ids, "good"])
    assert "good.toml: no mistakes" in result.stdout
    assert "notes.toml" in result.stderr


def test_generated_scene_is_linted_regenerated_and_escaped(data_directory):
    def build_draft_json(reference_answer):
        examples = ["One ticket, please.", "I want buy ticket."]
        step = {"ask": 'Hi.\n[[steps]] "{x}"?', "goal": "Buy a ticket.", "model": reference_answer}
        return json.dumps({"title": "Museum", "role": "Clerk", "steps": [step | {"examples": examples}]})

    drafts = iter([build_draft_json("I'd like two ticket."), build_draft_json("I'd like two tickets.")])
    with serve_mock_llm(lambda request: request.stream_completion(next(drafts))) as server:
        result = run_cli("scenes", "new", "--about", "At the museum", env=server.env)
    assert result.returncode == 0
    assert "no mistakes" in result.stdout
    assert "would correct" in server.requests[1]["messages"][-1]["content"]
    [step] = SceneCatalog(data_directory / "scenes").load_scene("museum").steps
    assert step.ask == ['Hi. [[steps]] "x"?']
    assert step.answers[0].examples == ["One ticket, please."]
    assert "VOICE_TUTOR_LLM_URL" in run_cli("scenes", "new", "--about", "a zoo").stderr
