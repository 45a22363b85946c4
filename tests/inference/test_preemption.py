"""Job preemption in `InferenceScheduler`."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.lessons import load_assessor
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.inference import scheduler as scheduler_module
from voice_tutor.inference.scheduler import InferenceScheduler, Priority, yield_to_other_jobs


def test_long_assessment_is_preempted_by_short_assessment(monkeypatch):
    monkeypatch.setattr(scheduler_module, "TIME_SLICE_S", 0.01)
    paragraph = " ".join(f"I want buy {index} apple for he." for index in range(5))
    scheduler, state, finished_texts = InferenceScheduler(), DialogueState(0, "greet"), []

    def submit_assessment(text):
        return scheduler.submit_job(
            Priority.REPLY,
            lambda: finished_texts.append(
                load_assessor("hotel").assess_utterance(Utterance(text), state).utterance.text
            ),
        )

    load_assessor("hotel")
    for future in [submit_assessment(paragraph), submit_assessment("I want check in.")]:
        future.result()
    assert finished_texts == ["I want check in.", paragraph]


@pytest.mark.fast
@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(Priority), st.integers(0, 4), st.booleans()), max_size=12))
def test_preempted_jobs_never_overlap_and_all_complete(jobs):
    scheduler, lock = InferenceScheduler(), threading.Lock()

    def run_job(index, pass_count, should_fail):
        for _ in range(pass_count):
            assert lock.acquire(blocking=False)
            time.sleep(0.001)
            lock.release()
            yield_to_other_jobs()
        if should_fail:
            raise KeyError(index)
        return index

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduler_module, "TIME_SLICE_S", 0)
        futures = [
            scheduler.submit_job(priority, lambda arguments=(index, *job_options): run_job(*arguments))
            for index, (priority, *job_options) in enumerate(jobs)
        ]
        outcomes = [repr(future.exception(60) or future.result()) for future in futures]
    assert outcomes == [repr(KeyError(index) if job[2] else index) for index, job in enumerate(jobs)]
