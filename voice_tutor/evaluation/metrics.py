"""Computes the metrics of an evaluation run and compares two runs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from voice_tutor.evaluation.simulated_learner import EvaluatedTurn

METRIC_LABELS = {
    "cases": "Conversations",
    "completed": "Scenes completed",
    "turns": "Scripted turns",
    "action_accuracy": "Right teaching action",
    "errors": "Errors made",
    "errors_caught": "Errors caught",
    "false_corrections": "False corrections",
    "repeated_questions": "Repeated questions",
    "wrong_content": "Replies that did not follow the learner",
    "left_scene": "Replies that left the scene",
    "invented_facts": "Replies with an invented figure",
    "turn_s_median": "Turn time in s, median",
    "turn_s_p95": "Turn time in s, 95th percentile",
    "rounds": "Calls to the language model",
    "tokens": "Tokens",
}


@dataclass
class CaseResult:
    scene: str
    completed: bool
    turns: list[EvaluatedTurn]
    rounds: int = 0
    tokens: int = 0


@dataclass
class EvaluationRun:
    input: str  # "typed" or "spoken"
    coach: str  # "local", or the LLM name and prompt version
    conversations: dict[str, CaseResult]

    def compute_metrics(self) -> dict[str, float]:
        results = list(self.conversations.values())
        turns = [turn for result in results for turn in result.turns]
        scripted_turns = [turn for turn in turns if turn.expected]
        failure_counts = Counter(failure for turn in turns for failure in turn.faults)
        error_count = sum(turn.has_error for turn in turns)
        median, p95 = np.quantile([timed_turn.seconds for timed_turn in turns if timed_turn.said] or [0], [0.5, 0.95])
        llm_usage = {key: sum(getattr(result, key) for result in results) for key in ("rounds", "tokens")}
        return {
            "cases": len(results),
            "completed": sum(result.completed for result in results),
            "turns": len(scripted_turns),
            "action_accuracy": round(1 - failure_counts["action"] / max(len(scripted_turns), 1), 4),
            "errors": error_count,
            "errors_caught": error_count - failure_counts["missed_error"],
            "false_corrections": failure_counts["false_correction"],
            "repeated_questions": failure_counts["repeated_question"],
            "wrong_content": failure_counts["wrong_content"],
            "left_scene": failure_counts["left_scene"],
            "invented_facts": failure_counts["invented_fact"],
            "turn_s_median": round(float(median), 3),
            "turn_s_p95": round(float(p95), 3),
            **(llm_usage if self.coach != "local" else {}),
        }

    def list_failed_turns(self) -> list[dict[str, Any]]:
        return [
            {"case": name, "scene": result.scene} | vars(turn)
            for name, result in self.conversations.items()
            for turn in result.turns
            if turn.faults
        ]

    def restrict_to_shared_cases(self, other: EvaluationRun) -> EvaluationRun:
        """Return this run with only the cases that `other` also contains."""
        shared_results = {name: result for name, result in self.conversations.items() if name in other.conversations}
        return EvaluationRun(self.input, self.coach, shared_results)


def diff_runs(before: EvaluationRun, after: EvaluationRun) -> Iterator[dict[str, Any]]:
    """Yield the turns whose `reply` or `faults` differ between `before` and `after`."""
    for name, result in after.restrict_to_shared_cases(before).conversations.items():
        previous_turns = _index_turns(before.conversations[name].turns)
        for key, turn in _index_turns(result.turns).items():
            if (previous_turn := previous_turns.get(key)) and (previous_turn.reply, previous_turn.faults) != (
                turn.reply,
                turn.faults,
            ):
                yield {"case": name, "said": turn.said, "before": vars(previous_turn), "after": vars(turn)}


def _index_turns(turns: list[EvaluatedTurn]) -> dict[tuple[str, str, int], EvaluatedTurn]:
    occurrence_counts: Counter[tuple[str, str]] = Counter()
    turns_by_key = {}
    for turn in turns:
        occurrence_counts[turn.step, turn.said] += 1
        turns_by_key[turn.step, turn.said, occurrence_counts[turn.step, turn.said]] = turn
    return turns_by_key
