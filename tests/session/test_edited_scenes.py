"""Tests that a lesson's checkpoint stays valid when its scene is edited."""

import pytest

from tests.support.learner import ScriptedLearner, generate_reference_answers
from tests.support.scene_files import BANK_SCENE, write_scene_file
from voice_tutor.authoring.scene_form import apply_action, apply_values
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.dialogue.state import DialogueState, is_state_compatible

PAYMENT_SCENE = """[[steps]]
ask = "What would you like to do?"
goal = "Say what you want."
model = "I'd like to change some money."
reply = "Euros, then."

[[steps.answers]]
examples = ["I want to open an account.", "I'd like a new account."]
reply = "Here is the form."

[[steps.answers]]
examples = ["I lost my card.", "My card was stolen."]
reply = "I'll block your card."

[[steps]]
ask = "May I see your passport?"
goal = "Show your passport."
model = "Yes, here is my passport."
"""


def edit_scene(data_directory, text, section, action):
    write_scene_file(data_directory, apply_action(apply_values(text, section, {}), section, action)[0])


@pytest.mark.parametrize(
    ("section", "action", "expected_step_ids"),
    [
        ("steps.0", "remove:steps.0", ["step_2", "step_3"]),
        ("steps.1", "move_up", ["step_2", "step_3"]),
        ("steps.1", "move_down", ["step_2", "step_3"]),
        ("steps.1", "remove:steps.1", ["step_1", "step_3"]),  # without its current step, the lesson restarts
    ],
)
def test_interrupted_lesson_completes_after_its_steps_change(data_directory, section, action, expected_step_ids):
    write_scene_file(data_directory, BANK_SCENE)
    (learner := ScriptedLearner()).type_answers("bank", "I'd like to change some money.")
    edit_scene(data_directory, BANK_SCENE, section, action)
    answered_step_ids = []

    def generate_answers(session):
        for answer in generate_reference_answers(session):
            answered_step_ids.append(session.state.step_id)
            yield answer

    learner.type_answers("bank", generate_answers, skip_resume=False)
    assert (answered_step_ids, learner.session.state.mode) == (expected_step_ids, "completed")


def test_pending_retry_does_not_get_another_answers_reply_after_its_answer_is_removed(data_directory):
    write_scene_file(data_directory, PAYMENT_SCENE)
    (data_directory / "config.toml").write_text("[lesson]\ncorrect_below = 100")
    (learner := ScriptedLearner()).type_answers("bank", "I want open an account.")
    assert learner.session.state.retry.pending_assessment.matches[0].answer_index == 1
    edit_scene(data_directory, PAYMENT_SCENE, "steps.0", "remove:steps.0.answers.1")
    tutor_text = learner.type_answers("bank", "I want to open an account.", skip_resume=False).tutor_text
    assert "What would you like to do?" in tutor_text
    assert "block your card" not in tutor_text


def test_checkpoint_is_rejected_if_its_elicitation_step_was_removed():
    scene = SceneCatalog().load_scene("hotel")
    state = DialogueState(0, scene.steps[2].id, scene.traps[0].id)
    assert is_state_compatible(scene, state)
    assert not is_state_compatible(scene.model_copy(update={"traps": scene.traps[1:]}), state)
