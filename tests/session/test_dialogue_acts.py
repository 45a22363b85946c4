"""Runs free turns through the real dialogue act model, the dictionary and the state machine."""

import re

import pytest

from tests.support.lessons import LessonDriver


def get_reply(scene, step, *lines):
    """Return the last reply to `lines`, with the slot values after it."""
    driver = LessonDriver(scene, step).type_lines(*lines)
    return driver.replies[-1] | {"slots": driver.session.state.slot_values}


def test_question_attached_to_answer_is_answered_about_one_thing():
    reply = get_reply("restaurant", "drink", "A coffee, please. How much is the pasta?")
    assert reply["slots"]["drink"] == "the coffee"
    assert "$14" in reply["text"]
    assert "$24" not in reply["text"]


def test_question_before_answer_is_answered_first():
    text = get_reply("restaurant", "drink", "Where is the restroom? And I'll have some tea.")["text"]
    assert text.index("restroom") < text.index("tea")


def test_question_that_the_next_step_prompts_for_completes_that_step():
    reply = get_reply("office_small_talk", "invite", "OK! What time?")
    assert "12:" in reply["text"]
    assert reply["step"] != "lunch_time"


def test_counterproposal_answers_a_step_that_expects_one():
    reply = get_reply("job_interview", "salary", "It is a little low. Can you give me 60,000?")
    assert reply["step"] != "salary"
    assert "there may be some room" in reply["text"] or "discuss" in reply["text"]


def test_opening_yes_outweighs_a_later_negative_sentence():
    reply = get_reply("bank_account", "app", "Yes, definitely. In China, I hardly ever went to the bank.")
    assert "sign up later" not in reply["text"]
    assert reply["step"] != "app"


def test_returned_question_is_answered_from_the_side_questions():
    assert "buyer" in get_reply("client_visit", "own_job", "I love meeting new people. And you?")["text"]


def test_question_about_a_spoken_language_is_no_word_request():
    assert get_reply("doctor_visit", "follow_up", "Doctor Lee speak Chinese?")["action"] != "command"


def test_pronoun_refers_to_thing_from_previous_turn():
    assert "$16" in get_reply("restaurant", "dish", "What comes with the chicken?", "How much is it?")["text"]


def test_rejected_option_is_not_chosen_and_others_are_offered():
    reply = get_reply("restaurant", "dish", "The steak costs too much for me.")
    assert (reply["action"], reply["step"], reply["slots"]) == ("continue", "dish", {})
    assert "the chicken or the pasta" in reply["text"]


def test_yes_selects_the_only_remaining_option():
    assert (
        get_reply("train", "class", "First class is too expensive.", "Yes, please.")["slots"]["class"] == "second class"
    )


def test_order_of_several_is_read_back_and_totalled():
    assert "2 teas and the coffee" in get_reply("restaurant", "drink", "Two teas and a coffee, please.")["text"]
    assert (
        "$10"
        in get_reply("restaurant", "drink", "Two teas and a coffee, please.", "How much is that in total?")["text"]
    )


def test_unknown_fact_is_admitted_and_step_stays_open():
    reply = get_reply("restaurant", "drink", "How old is this building?")
    assert (reply["action"], reply["step"]) == ("continue", "drink")
    assert "not sure" in reply["text"] or "don't know" in reply["text"]


def test_second_unsure_turn_gets_reference_answer():
    driver = LessonDriver("hotel", "nights").type_lines("Hmm, I really can't say yet.", "I still can't say.")
    assert driver.actions[-1] == "model"


def test_feedback_question_explains_pending_correction():
    reply = get_reply("restaurant", "price", "How much the pasta?", "Was my sentence wrong?")
    assert (reply["action"], reply["model_sentence"]) == ("command", "How much is the pasta?")
    assert "mistake" in reply["text"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("How do you say 筷子 in English?", "chopstick"),
        ("筷子用英语怎么说？", "chopstick"),
        ("筷子", "chopstick"),
        ("What does menu mean?", "Menu: "),
        ("menu是什么意思", "Menu: "),
        ("How do you spell juice?", "J, U, I, C, E"),
        ("Can you translate towel?", "Towel: "),
        ("Could you define drink?", "Drink: "),
        ("What does try them on mean?", "Try on: "),
        ("laoshi, English is what?", '"teacher"'),
        ("How say ditie?", "subway"),
        ("How do you say 𠀀龘龘?", "don't know that word"),
    ],
)
def test_word_request_is_answered_ungraded(text, expected):
    driver = LessonDriver("restaurant", "drink").type_lines(text)
    assert expected in driver.replies[0]["text"]
    assert (driver.actions, driver.replies[0]["step"], driver.get_events("learner")[0]["score"]) == (
        ["command"],
        "drink",
        None,
    )


def test_pronoun_in_word_request_refers_to_the_previous_sentence():
    assert "Receipt: " in get_reply("shopping", "receipt", "I keep hearing receipt. What is that exactly?")["text"]


@pytest.mark.parametrize("text", ["Can you translate the menu?", "Is the menu in Chinese?", "I mean the fish."])
def test_mention_of_language_is_not_a_word_request(text):
    assert get_reply("restaurant", "dish", text)["action"] != "command"


def test_sentence_with_chinese_word_is_offered_back_and_then_accepted():
    driver = LessonDriver("airport", "job").type_lines("I am a 工程师.", "I am an engineer.")
    assert driver.replies[0]["model_sentence"] == "I am an engineer."
    assert "job" in driver.session.state.completed_step_ids


def test_question_with_chinese_word_is_translated_and_answered_at_once():
    reply = get_reply("restaurant", "drink", "A coffee, please. Where is the 洗手间?")
    assert reply["slots"]["drink"] == "the coffee"
    assert re.search(r"Where is the (restroom|toilet)\?", reply["text"])
    assert "hall" in reply["text"]


def test_chinese_word_gets_the_sense_that_suits_the_scene():
    assert get_reply("hotel", "greet", "I have a 预订.")["model_sentence"] in (
        "I have a reservation.",
        "I have a booking.",
    )


def test_described_word_is_suggested_with_its_definition():
    reply = get_reply("hotel", "supplies", "What do you call the thing with three legs that holds a camera?")
    assert reply["action"] == "command"
    assert 'may be "tripod"' in reply["text"]


@pytest.mark.parametrize(
    ("scene", "step", "text", "unexpected"),
    [
        ("shopping", "fit", "The sleeves are a little long, but I can live with that.", "smaller"),
        ("luggage", "contents", "Mostly clothes, some green tea, and my phone charger.", "medicine"),
    ],
)
def test_reply_follows_the_meaning_and_not_the_shared_words(scene, step, text, unexpected):
    driver = LessonDriver(scene, step).type_lines(text)
    assert step in driver.session.state.completed_step_ids
    assert unexpected not in driver.replies[0]["text"]


def test_changed_choice_replaces_the_previous_answer():
    driver = LessonDriver("luggage", "damaged", seed=2)
    driver.type_lines("Please fix it.", "No, wait, I don't need a repair. I want the 60 dollars.")
    assert "$60" in driver.replies[-1]["text"]


def test_second_person_is_added_to_the_order():
    assert (
        "the pasta and the chicken"
        in get_reply("restaurant", "dish", "I want the pasta, she wants the chicken.")["text"]
    )


def test_chinese_filler_is_ignored_and_chinese_name_is_romanized():
    assert get_reply("hotel", "nights", "那个, two nights, 谢谢")["slots"]["nights"] == "two nights"
    assert get_reply("hotel", "name", "My name is 曾小明.")["slots"]["name"] == "Zeng Xiaoming"


def test_translated_side_question_leaves_step_open():
    driver = LessonDriver("restaurant", "dish").type_lines("Where is the 洗手间?", "Where is the restroom?")
    assert [reply["step"] for reply in driver.replies] == ["dish", "dish"]


def test_declined_offer_is_not_selected_later():
    assert get_reply("train", "class", "First class is too expensive.", "No.", "Okay.")["slots"] == {}


def test_repeating_a_correction_does_not_choose_the_rejected_option():
    driver = LessonDriver("train", "class").type_lines(
        "First class are too expensive. Second class is OK.", "First class is too expensive."
    )
    assert driver.session.state.slot_values["class"] == "second class"
