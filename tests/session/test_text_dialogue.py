"""Runs typed lessons through the real assessor and dialogue state machine."""

import pytest

from tests.support.lessons import LessonDriver


def test_single_answer_completes_later_steps():
    driver = LessonDriver("restaurant").type_lines("A table for two by the window, please.")
    assert driver.replies[0]["step"] == "drink"
    assert "two people" in driver.replies[0]["text"]


def test_answer_selects_branch():
    def get_final_step(answer):
        return LessonDriver("hotel", "reservation").type_lines(answer, "I'm Li Na.").replies[-1]["step"]

    assert get_final_step("Yes, I booked it online last week.") == "confirm"
    assert get_final_step("I haven't booked anything.") == "room"


def test_answer_to_other_step_completes_that_step_and_reports_errors():
    driver = LessonDriver("hotel").type_lines("I want pay by credit card.")
    assert "pay" in driver.session.state.completed_step_ids
    assert driver.replies[0]["step"] == "greet"
    assert driver.get_events("learner")[0]["errors"][0]["type"] == "verb_form"


@pytest.mark.parametrize("slot_correction", ["No, I said two.", "No, two nights.", "Sorry, I meant 2 nights"])
def test_slot_correction_replaces_value(slot_correction):
    driver = LessonDriver("hotel", "nights").type_lines("Three nights.", slot_correction)
    assert "three nights" in driver.replies[0]["text"]
    assert "two nights" in driver.replies[1]["text"]
    assert (driver.session.state.answer_count, driver.replies[1]["step"]) == (1, "pay")


def test_side_question_is_answered_and_prompt_is_repeated():
    reply = LessonDriver("hotel", "pay").type_lines("Is there Wi-Fi?").replies[0]
    assert "Wi-Fi" in reply["text"] or "password" in reply["text"]
    assert reply["step"] == "pay"
    assert "pay" in reply["text"]


def test_refused_slot_value_keeps_step_open():
    driver = LessonDriver("restaurant", "dish").type_lines("The salmon, please.", "Then the pasta.")
    assert driver.replies[0]["step"] == "dish"
    assert driver.session.state.slot_values["dish"] == "the pasta"


def test_negated_slot_value_is_not_extracted():
    driver = LessonDriver("restaurant", "dish").type_lines("I'd like the chicken, not the steak.")
    assert driver.session.state.slot_values["dish"] == "the chicken"


def test_price_question_does_not_fill_slot():
    driver = LessonDriver("restaurant", "dish").type_lines("How much is the steak?")
    assert "$24" in driver.replies[0]["text"]
    assert "dish" not in driver.session.state.slot_values


@pytest.mark.parametrize("name", ["My name is Xiao Hong.", "xiao hong", "It's Xiao Hong."])
def test_typed_name_is_echoed_and_not_penalized(name):
    driver = LessonDriver("hotel", "name").type_lines(name)
    assert "Xiao Hong" in driver.replies[0]["text"]
    assert driver.get_events("learner")[0]["score"] == 100


@pytest.mark.parametrize("text", ["Where is the bus stop?", "Can you help me find the station?"])
def test_command_keyword_inside_answer_is_not_command(text):
    assert LessonDriver("directions").type_lines(text).actions == ["continue"]


def test_chinese_answer_gets_reference_answer_and_stays_on_step():
    driver = LessonDriver("hotel").type_lines("我想办理入住")
    assert (driver.actions, driver.replies[0]["step"]) == (["model"], "greet")


def test_two_errors_in_one_sentence_are_detected():
    driver = LessonDriver("airport", "bag_check").type_lines("She have two bag of clothes.")
    assert {error["type"] for error in driver.get_events("learner")[0]["errors"]} == {"agreement", "plural"}


def test_self_repair_is_not_error():
    driver = LessonDriver("airport", "missing_record").type_lines("I fly, I flew from Boston.")
    assert (driver.actions, driver.get_events("learner")[0]["errors"]) == (["continue"], [])


def test_malformed_target_expression_is_corrected_with_learner_slot_value():
    driver = LessonDriver("restaurant", "price").type_lines("How much the pasta?", "How much is the pasta?")
    assert driver.actions == ["correct", "continue"]
    assert driver.replies[0]["model_sentence"] == "How much is the pasta?"


def test_slower_command_repeats_prompt_and_persists_speed():
    driver = LessonDriver("hotel", "nights").type_lines("Two nights.", "Slower, please.", "By card.")
    assert driver.replies[1]["text"] == driver.replies[0]["text"]
    assert driver.session.state.speed < 1


def test_practise_command_drills_only_last_sentence():
    sentence = "I'd like to stay for two nights."
    driver = LessonDriver("hotel", "nights").type_lines(sentence[:-2], "Can I practise that again?", sentence)
    assert driver.replies[1]["text"] == f"Say it after me: {sentence}"
    assert (driver.replies[2]["step"], driver.session.state.answer_count) == ("pay", 1)


def test_facts_command_reads_menu_and_goal():
    driver = LessonDriver("restaurant", "dish").type_lines("What's on the menu?")
    assert driver.actions == ["command"]
    assert "$24" in driver.replies[0]["text"]
    assert "Order a main dish" in driver.replies[0]["text"]


def test_full_width_input_gives_same_reply_as_ascii():
    ascii_driver = LessonDriver("hotel", "nights").type_lines("I'd like 2 nights, please.")
    full_width_driver = LessonDriver("hotel", "nights").type_lines("Ｉ’d like　２ nights，please。")
    assert full_width_driver.replies[0] | {"t": 0} == ascii_driver.replies[0] | {"t": 0}


def test_bare_yes_does_not_complete_open_question():
    assert LessonDriver("airport", "job").type_lines("Yes.").replies[0]["step"] == "job"


def test_practise_command_does_not_drill_unverified_sentence():
    driver = LessonDriver("hotel", "problem").type_lines("Shower water all floor.", "Let me practise that again.")
    assert "all floor" not in driver.replies[1]["text"]


@pytest.mark.parametrize("step", ["distance", "transport"])
def test_preferred_slot_value_overrides_negated_value(step):
    driver = LessonDriver("directions", step).type_lines("Not the subway, I prefer the bus.")
    assert driver.session.state.slot_values["way"] == "bus"


def test_slot_correction_changes_branch():
    driver = LessonDriver("directions", "transport").type_lines("I'll walk.", "Actually, I'll take the bus.")
    assert [reply["step"] for reply in driver.replies] == ["walk_turn", "which_bus"]


def test_corrected_duration_keeps_unit():
    driver = LessonDriver("airport", "length").type_lines("Three weeks.", "No, I said two.")
    assert "two weeks" in driver.replies[1]["text"]


def test_early_slot_fill_uses_self_corrected_value():
    driver = LessonDriver("restaurant", "price").type_lines("I'd like the steak. No wait, the pasta.")
    assert driver.session.state.slot_values["dish"] == "the pasta"


def test_prefilled_name_skips_name_step():
    driver = LessonDriver("hotel").type_lines("I have a reservation under Chen for three nights.")
    assert driver.replies[0]["step"] == "confirm"


def test_negation_with_alternative_fills_slot():
    driver = LessonDriver("restaurant", "drink").type_lines("I don't want coffee, tea please.")
    assert "tea" in driver.replies[0]["text"]
    assert "thirsty" not in driver.replies[0]["text"]


def test_repeated_prompt_omits_greeting():
    reply = LessonDriver("restaurant").type_lines("Where is the restroom?").replies[0]
    assert "welcome" not in reply["text"].lower()
    assert "?" in reply["text"]


def test_courtesy_phrase_does_not_make_off_topic_answer_match():
    assert LessonDriver("directions", "transport").type_lines("Thank you, my cat likes jazz.").actions == ["model"]


@pytest.mark.parametrize("hedge", ["I think", "I guess"])
def test_hedge_does_not_make_off_topic_answer_match(hedge):
    driver = LessonDriver("luggage", "flight").type_lines(f"Whales sing to each other, {hedge}.")
    assert driver.get_events("learner")[0]["score"] < 50
    driver = LessonDriver("luggage", "flight").type_lines(f"From Beijing, {hedge}.")
    assert "flight" in driver.session.state.completed_step_ids


def test_word_meaning_question_is_command():
    assert LessonDriver("restaurant", "allergy").type_lines("What does allergic mean?").actions == ["command"]


def test_leading_no_completes_step_regardless_of_following_sentence():
    driver = LessonDriver("airport", "declare").type_lines("No. I like to travel light.")
    assert driver.actions == ["continue"]
    assert "declare" in driver.session.state.completed_step_ids


def test_recast_slot_value_is_echoed_once():
    [reply] = LessonDriver("hotel", "nights").type_lines("Four night, please.").replies
    assert reply["text"].count("four nights") == 1
