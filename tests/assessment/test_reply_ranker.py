"""Ranks the replies to questions with the real models, in built-in scenes and in one that they were not trained on."""

import pytest
from voice_tutor.models.training import MODELS_DIRECTORY, get_text_models

from tests.support.lessons import LessonDriver, load_lesson
from voice_tutor.assessment.interpreter import UtteranceInterpreter
from voice_tutor.assessment.step_matcher import TurnInput
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.content.scene_loader import SceneLoader
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex

TEACHER_SCENE_TEXT = """
facts = ["The library closes at eight in the evening"]
[things.printer]
price = 1
per = "a page"
place = "The printer is on the second floor."
[[side_questions]]
examples = ["How long can I keep a book?"]
reply = "You can keep books for three weeks. After that, there's a small fine."
[[side_questions]]
examples = ["Can I bring a drink?"]
reply = "Yes, of course."
[[steps]]
ask = "What's your address?"
goal = "Give your address."
model = "I live at 5 Green Street."
"""


@pytest.fixture(scope="module")
def interpret_teacher_question(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "library.toml"
    path.write_text(TEACHER_SCENE_TEXT, "utf-8")
    scene, models = SceneLoader(path).load_scene("library"), get_text_models()
    index = IntentIndex(scene, CommonIntents(**load_prompt_file("common_intents")), models.embedder)
    interpreter = UtteranceInterpreter(build_lesson_definition(scene, LessonConfig()), index, models.act_model)
    return lambda text: interpreter.interpret_utterance(TurnInput(Utterance(text), DialogueState(0, "step_1")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Library what time close?", "closes at eight"),
        ("When do I have to bring the books back?", "three weeks"),
        ("Is it okay to bring a drink in?", "of course"),
        ("Where can I find the printer?", "place printer"),
        ("How much does the printer cost?", "price printer"),
    ],
)
def test_teacher_scene_answers_without_training_data(interpret_teacher_question, text, expected):
    act = interpret_teacher_question(text).acts[-1]
    assert expected in " ".join([act.type, *act.things, *act.replies])


@pytest.mark.parametrize(
    "text", ["How many books does the library have?", "What brand is the printer?", "Where can I buy a drink?"]
)
def test_teacher_scene_leaves_near_miss_unresolved(interpret_teacher_question, text):
    assert not interpret_teacher_question(text).is_resolved


@pytest.mark.parametrize(
    ("scene", "step", "text", "expected"),
    [
        ("restaurant", "drink", "Two teas, please. How much is that altogether?", "That comes to $6"),
        ("restaurant", "dish", "Which is cheaper, the pasta or the steak?", "cheapest choice is the pasta"),
        ("hotel", "nights", "Are you a robot or what?", "AI tutor"),
        ("pharmacy", "how_to_take", "Is it okay to take it with beer?", "alcohol"),
    ],
)
def test_question_gets_the_reply_that_answers_it(scene, step, text, expected):
    assert expected in LessonDriver(scene, step).type_lines(text).replies[0]["text"]


def test_near_miss_does_not_complete_the_step_whose_goal_is_a_question():
    reply = LessonDriver("train", "platform").type_lines("Who cleans the platform?").replies[0]
    assert reply["step"] == "platform"
    assert "four" not in reply["text"]


@pytest.mark.fast
def test_training_labels_name_existing_parts_of_their_scenes():
    for group in (MODELS_DIRECTORY / "scene_questions.txt").read_text("utf-8").split("> ")[1:-2]:
        scene_id, *lines = group.splitlines()
        scene = load_lesson(scene_id).scene
        names = {"-", "total", "named", *scene.things, *scene.details, *(step.id for step in scene.steps)}
        names |= {f"{step.id}:{index}" for step in scene.steps for index in range(len(step.answers))}
        names |= {f"q{index}" for index in range(len(scene.side_questions))}
        names |= {f"f{index}" for index in range(len(scene.facts))}
        labels = {label.lstrip("@+").partition(".")[0] for line in lines for label in line.split(" | ")[0].split()}
        assert labels <= names
