"""Defines LLM request errors and the circuit breaker that suspends a failing endpoint."""

import time
from collections.abc import Callable
from typing import Literal

from voice_tutor.domain.config_sections import LlmConfig

MAX_RESET_TIMEOUT_S = 600

# A "transient" error is retried once. A "configuration" error requires a configuration change.
LlmErrorCategory = Literal["transient", "configuration", "overflow", "reply", "timeout"]


class LlmError(Exception):
    def __init__(self, category: LlmErrorCategory, message: str, hint: str = "", retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.category, self.hint, self.retry_after_s = category, hint, retry_after_s


class CircuitBreaker:
    """Opens for `config.rest_s` after `config.failures_to_rest` consecutive failures.

    It then allows one probe. A failed probe doubles the timeout, up to `MAX_RESET_TIMEOUT_S`.
    """

    def __init__(
        self,
        config: LlmConfig,
        on_warning: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
        diagnose_timeout: Callable[[], LlmError] | None = None,
    ) -> None:
        """`diagnose_timeout` returns the error to report for a timeout that has no hint."""
        self._config, self._on_warning, self._clock = config, on_warning, clock
        self._diagnose_timeout = diagnose_timeout
        self._failure_count, self._open_until_s, self._reset_timeout_s = 0, 0.0, config.rest_s
        self._was_last_failure_timeout = False
        self._reported_hints: set[str] = set()

    @property
    def is_open(self) -> bool:
        return self._clock() < self._open_until_s

    def record_attempt(self) -> None:
        """If this request is the probe, block concurrent requests for `config.deadline_s`."""
        if self._failure_count >= self._config.failures_to_rest:
            self._open_until_s = self._clock() + self._config.deadline_s

    def record_success(self) -> None:
        self._failure_count, self._open_until_s, self._reset_timeout_s = 0, 0.0, self._config.rest_s

    def reset_after_load(self) -> None:
        """Close the breaker if a timeout opened it, since the model has now been loaded."""
        if self._was_last_failure_timeout:
            self.record_success()

    def record_failure(self, error: LlmError, client_description: str) -> None:
        self._was_last_failure_timeout = error.category == "timeout"
        failure_threshold = self._config.failures_to_rest
        self._failure_count = failure_threshold if error.category == "configuration" else self._failure_count + 1
        if self._failure_count >= failure_threshold and self._open_until_s < self._clock() + self._reset_timeout_s / 2:
            self._open_until_s = self._clock() + max(self._reset_timeout_s, error.retry_after_s)
            self._reset_timeout_s = min(2 * self._reset_timeout_s, MAX_RESET_TIMEOUT_S)
        if error.category == "timeout" and not error.hint and self._diagnose_timeout:
            error = self._diagnose_timeout()
        self.warn_once(f"{client_description} {error}. Lessons go on without it.", error.hint)

    def warn_once(self, message: str, hint: str) -> None:
        """Report `message` with `hint`, unless `hint` is empty or has been reported."""
        if hint and hint not in self._reported_hints:
            self._reported_hints.add(hint)
            self._on_warning(f"{message}\n{hint}")
