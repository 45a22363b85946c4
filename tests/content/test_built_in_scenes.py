"""Tests the built-in scenes and their examples with the real assessor."""

from typing import get_args

import pytest
from voice_tutor.models.training import get_text_models

from tests.support.lessons import LessonDriver, load_assessor, load_lesson
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.authoring.linter import lint_scene_file
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.dialogue.state import DialogueState, get_accepted_sentence
from voice_tutor.domain.events import ResponseLine
from voice_tutor.domain.grammar_errors import ErrorType, apply_corrections
from voice_tutor.domain.scene import strip_pause_markers
from voice_tutor.domain.scene_outline import SceneOutline
from voice_tutor.nlp.gec.construction_detector import detect_constructions
from voice_tutor.nlp.text.normalization import normalize_text

pytestmark = pytest.mark.slow

CATALOG = SceneCatalog()
SCENE_IDS = CATALOG.scene_ids


def assess_text(scene_id, step, text):
    state = DialogueState(0, step.id, prompt_lines=[ResponseLine(step.ask[0])])
    return load_assessor(scene_id).assess_utterance(Utterance(text), state)


def test_built_in_scene_has_no_diagnostics():
    """Linting takes about 30 s a scene, so the others are checked with `scenes check` (see CONTRIBUTING.md)."""
    assert lint_scene_file(CATALOG.files["hotel"], get_text_models) == []


def test_outlines_equal_those_of_the_whole_scenes():
    outlines = {outline.id: outline for outline in CATALOG.load_outlines()[0]}
    assert outlines == {scene_id: SceneOutline.from_scene(CATALOG.load_scene(scene_id)) for scene_id in SCENE_IDS}


def test_sampled_incorrect_examples_match_their_step_and_most_are_corrected():
    """One scene's sample is too small for a threshold, so the share is computed over all scenes."""
    matches_expected = []
    for scene_id in SCENE_IDS:
        steps = load_lesson(scene_id).scene.steps
        examples = [(step, *pair) for step in steps for answer in step.answers for pair in answer.wrong]
        for step, incorrect, expected in examples[::12]:
            assessment = assess_text(scene_id, step, incorrect).assessment
            assert step.id in [match.step_id for match in assessment.matches], (scene_id, incorrect)
            matches_expected.append(
                normalize_text(apply_corrections(assessment.text, assessment.errors)) == normalize_text(expected)
            )
    assert sum(matches_expected) / len(matches_expected) > 0.7


@pytest.mark.parametrize("scene_id", SCENE_IDS)
def test_scene_has_expected_steps_translations_and_question_variants(scene_id):
    scene = load_lesson(scene_id).scene
    assert 10 <= len(scene.steps) <= 14
    assert [step.closing for step in scene.steps[-3:]] == [False, True, True]
    assert all(step.goal.native and step.meaning.native and len(step.ask) > 1 for step in scene.steps)


@pytest.mark.parametrize("scene_id", SCENE_IDS)
def test_every_error_type_has_elicitation_step_whose_reference_answer_uses_it(scene_id):
    elicitation_steps = CATALOG.load_scene(scene_id).traps
    assert {step.invites[0] for step in elicitation_steps} == set(get_args(ErrorType))
    error_types_by_answer = {
        strip_pause_markers(step.answers[0].models[0].en): step.invites for step in elicitation_steps
    }
    assert [
        text
        for text, error_types in error_types_by_answer.items()
        if set(error_types) - set(detect_constructions(text))
    ] == []


def generate_accepted_sentences(lesson):
    while True:
        yield get_accepted_sentence(lesson.session.lesson, lesson.session.state)


@pytest.mark.parametrize("scene_id", SCENE_IDS)
def test_reference_answers_complete_two_versions_with_different_dialogues(scene_id):
    dialogues, first_seed = set(), SCENE_IDS.index(scene_id)
    for seed in first_seed, first_seed + 1:
        lesson = LessonDriver(scene_id, seed=seed)
        lesson.type_from_iterator(generate_accepted_sentences(lesson))
        assert set(lesson.actions[:-1]) == {"continue"}
        assert lesson.actions[-1] == "scene_end"
        dialogues.add(tuple(reply["text"] for reply in lesson.replies))
    assert len(dialogues) == 2
