"""The built-in scenes, scene keys and translation keys of version 0.1.0."""

import json

import pytest

from .support import (
    DATA_DIRECTORY,
    TypedSession,
    assert_contains,
    assert_has_fields,
    read_json,
    run_command,
    run_json_command,
    select_events,
)

SCENE_IDS = "airport directions hotel luggage pharmacy restaurant shopping train"
SCENES_BY_SEED = read_json(DATA_DIRECTORY / "scenes.json")
# For each error type, a model-written sentence and its correction.
SENTENCES_BY_ERROR_TYPE = {
    "article": ("I have reservation.", "I have a reservation."),
    "plural": ("I have two bag.", "I have two bags."),
    "tense": ("I arrive yesterday.", "I arrived yesterday."),
    "agreement": ("She have a passport.", "She has a passport."),
    "preposition": ("I will leave at Monday.", "I will leave on Monday."),
    "pronoun": ("Please give I the key.", "Please give me the key."),
    "verb_form": ("I want drink water.", "I want to drink water."),
    "word_choice": ("Please open the light.", "Please turn on the light."),
    "missing_word": ("I very hungry.", "I am very hungry."),
    "word_order": ("Where the station is?", "Where is the station?"),
}


def play_scene(session, answers_by_step):
    """Ask for the facts, then answer or skip each step. Return the `tutor` events."""
    first_index = len(select_events(session.events, "tutor")) - 1
    session.send_answer("What's on the menu?")
    pending_answers = dict(answers_by_step)
    while True:
        reply = session.skip_until(lambda reply: reply["step"] in pending_answers)
        if session.has_ended:
            return select_events(session.events, "tutor")[first_index:]
        session.send_answer(pending_answers.pop(reply["step"]))


def test_scenes_json_lists_built_in_and_custom_scenes(released_home):
    scenes = {scene["id"]: scene for scene in run_json_command(released_home, "scenes")}
    assert_has_fields(scenes, SCENE_IDS)
    expected_scene = {"title": "At the bank", "title_zh": "在银行", "role": "Bank clerk"}
    expected_scene |= {"steps": 8, "targets": ["I'd like…", "Could I…?"]}
    assert_contains(scenes["bank"], expected_scene)


@pytest.mark.parametrize("seed", SCENES_BY_SEED)
def test_seed_gives_the_released_steps_and_facts(empty_home, seed):
    """`--keep-going` plays all eight scenes in one process, so the models load once."""
    with TypedSession(empty_home, "practice", "airport", "--seed", seed, "--keep-going") as session:
        for scene_id, expected in SCENES_BY_SEED[seed].items():
            if session.has_ended:
                session.send_answer(f"The {scene_id} scene, please.")
            assert select_events(session.events, "start")[-1]["scene"] == scene_id
            replies = play_scene(session, expected["answers"])
            step_ids = dict.fromkeys(reply["step"] for reply in replies)
            assert [step for step in step_ids if step in expected["steps"]] == expected["steps"]
            tutor_text = " ".join(reply["text"] for reply in replies).lower()
            for fact in expected["facts"]:
                assert fact.lower() in tutor_text, scene_id


def test_scene_with_every_key_passes_the_check(released_home):
    run_command(released_home, "scenes", "check", "bank")


def test_scene_keys_take_effect(released_home):
    """Each row is an answer, the step that is then open, and part of the reply."""
    turns = [
        ("What does that mean?", "request", "The clerk asks what you need."),  # meaning
        ("I'd like to change some money.", "currency", "Certainly."),  # model, reply
        ("Is there a fee?", "currency", "The fee is $8."),  # side_questions, versions
        ("What do you recommend?", "currency", "Most travelers take euros."),  # stay
        ("I need some yen.", "currency", "We have no yen today."),  # refuse
        ("Sterling, please.", "account", "So that's pounds."),  # options, echo
        ("No.", "visit", "That's fine."),  # means, sets, when
        ("I have been here for ten days.", "trip", "here for ten days."),  # duration
        ("It is a long weekend.", "notes", "So that's three days."),  # phrases, unit
        ("Small notes, please.", "plans", "The service costs $4."),  # prices
        ("I will visit my friends.", "plans", "Enjoy your pounds."),  # goodbye
    ]
    arguments = "practice", "bank", "--seed", 1, "--learner", "王伟"
    with TypedSession(released_home, *arguments) as session:
        opening_text = session.last_reply["text"]
        assert "You are at the counter of a bank." in opening_text  # setting
        assert "Say that you want to change some money." in opening_text  # learner_leads
        assert "I'd like to…" in opening_text  # frame
        for answer, expected_step, expected_text in turns:
            reply = session.send_answer(answer)
            assert expected_text in reply["text"]
            assert reply["step"] == expected_step
    assert_contains(session.last_reply, {"action": "scene_end", "phase": "free"})  # closing
    assert "说你想换钱。" in session.read_output()  # zh


def test_trap_and_skipping_keys_take_effect(released_home):
    """Plurals are under review for this learner, and one target expression ends the scene early."""
    config_path = released_home / "config.toml"
    config_path.write_text("[lesson]\nreview_days = 100000\nuses_to_end_early = 1\n", "utf-8")
    with TypedSession(released_home, "practice", "bank", "--learner", "李梅") as session:
        reply = session.send_answer("I'd like to buy some pounds.")
        assert reply["step"] == "trap_morning"  # traps, invites
        assert session.send_answer("I bought two books.")["step"] == "account"  # also
        assert session.send_answer("Yes.")["step"] == "account_name"
        assert "Thank you, Anna Lee." in session.send_answer("My name is Anna Lee.")["text"]
        reply = session.send_answer("Could I travel for five days?")  # forms
        assert "Let's jump to the end of your visit." in reply["text"]  # shortcut


def test_translation_keys_are_displayed(released_home, tmp_path):
    steps = [
        f'[[steps]]\nid = "{error_type}"\nask = "What do you say?"\nonly_when_asked = true\n'
        f'goal = "Say that you want to check in."\nmodel = {json.dumps(correction)}\n'
        for error_type, (_, correction) in SENTENCES_BY_ERROR_TYPE.items()
    ]
    steps.append('[[steps]]\nask = "Anything else?"\ngoal = "Leave."\nmodel = "No, thank you."\n')
    (released_home / "scenes" / "errors.toml").write_text("\n".join(steps), "utf-8")
    # With these thresholds, the second error of each type gets a hint.
    config = "[lesson]\nerrors_to_review = 1\ncorrect_below = 50\n"
    (released_home / "config.toml").write_text(config, "utf-8")
    learner_option = "--learner", "Carlos"
    with TypedSession(released_home, "practice", "errors", *learner_option) as session:
        session.send_answer("Pause.")
        session.send_answer("Continue.")
        for error_type, (sentence, correction) in SENTENCES_BY_ERROR_TYPE.items():
            session.skip_until(lambda reply, step=error_type: reply["step"] == step)
            for answer in sentence, sentence, correction:
                session.send_answer(answer)
        session.skip_until(lambda _: False)
    lesson_output = session.read_output()
    run_command(released_home, "progress", *learner_option, "--html", tmp_path / "progress.html")
    progress_page = (tmp_path / "progress.html").read_text("utf-8")

    assert "Di que quieres registrarte." in lesson_output
    assert "Texto de paused." in lesson_output
    assert "Usa el plural para más de uno." in lesson_output
    for error_type in SENTENCES_BY_ERROR_TYPE:
        if error_type != "plural":
            assert f"Texto de explain_{error_type}." in lesson_output
        assert f"Texto de hint_{error_type}." in lesson_output
        assert f"Texto de name_{error_type}." in progress_page
