"""Schedules inference jobs one at a time, earliest deadline first.

Each model already uses all of its cores, so concurrent jobs would only slow each other.
"""

import asyncio
import heapq
import itertools
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, cast

_OMP_NUM_THREADS = os.environ.get("OMP_NUM_THREADS", "")  # Ray sets it for each replica
THREAD_COUNT = min((_OMP_NUM_THREADS.isdecimal() and int(_OMP_NUM_THREADS)) or os.process_cpu_count() or 2, 4)
OVERLOAD_UTILIZATION = 0.3
LOAD_TIME_CONSTANT_S = 10.0


class Priority(IntEnum):
    REPLY = 0
    RECOGNITION = 1
    PLAYBACK = 2  # synthesis of the rest of a reply that is playing
    VERIFICATION = 3  # of an answer that already has its reply
    BACKGROUND = 4


# Jobs run in the order of their deadlines, so VERIFICATION and BACKGROUND get only idle time.
DEADLINES_S = dict(zip(Priority, (0.0, 1.0, 10.0, 1e6, math.inf), strict=True))
# A job's deadline moves back by this multiple of the time that it runs beyond one slice.
TIME_SLICE_S = 0.3
LONG_JOB_PENALTY = 20
MAX_SUSPENDED_JOBS = 4096


@dataclass(order=True)
class _Job:
    deadline: float
    sequence: int
    priority: Priority = field(compare=False)
    call: Callable[[], Any] = field(compare=False)
    future: Future[Any] = field(compare=False, default_factory=Future)
    # Created when the job is suspended.
    resume_event: threading.Event | None = field(compare=False, default=None)
    run_s: float = field(compare=False, default=0.0)


_thread_state = threading.local()  # the current job and its scheduler


def yield_to_other_jobs() -> None:
    """Preemption point. Call it between model passes, so that long inputs do not block others."""
    if job := getattr(_thread_state, "job", None):
        _thread_state.scheduler.preempt_job(job)


@dataclass(frozen=True)
class RemoteCall:
    """Returned by the proxy of a remote model. `run_job` awaits `fetch_result`."""

    fetch_result: Callable[[Priority], Awaitable[Any]]


class InferenceScheduler:
    """One thread serves the queue. A suspended job keeps its thread, and another takes over."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []  # a heap
        self._lock, self._sequence = threading.Lock(), itertools.count()
        self._executor = ThreadPoolExecutor(MAX_SUSPENDED_JOBS, "models")
        self._is_serving, self._charged_at = False, 0.0
        self.learner_count = 1  # sharing this scheduler
        self.is_remote_overloaded = False
        self._busy_s, self._busy_updated_at = 0.0, time.monotonic()

    @property
    def is_overloaded(self) -> bool:
        """Whether optional work would now delay another learner's reply."""
        is_local_overloaded = self._get_recent_busy_s() > OVERLOAD_UTILIZATION * LOAD_TIME_CONSTANT_S
        return self.learner_count > 1 and (is_local_overloaded or self.is_remote_overloaded)

    def _get_recent_busy_s(self) -> float:
        return self._busy_s * math.exp((self._busy_updated_at - time.monotonic()) / LOAD_TIME_CONSTANT_S)

    async def run_job[Result](self, priority: Priority, call: Callable[[], Result]) -> Result:
        """Run `call` and return its result. Cancellation drops the job unless it has started."""
        result = await asyncio.wrap_future(self.submit_job(priority, call))
        return cast(Result, await result.fetch_result(priority)) if isinstance(result, RemoteCall) else result

    def submit_job[Result](self, priority: Priority, call: Callable[[], Result]) -> Future[Result]:
        job = _Job(time.monotonic() + DEADLINES_S[priority], next(self._sequence), priority, call)
        with self._lock:
            if not self._is_serving:
                self._executor.submit(self._serve_queue)
                self._is_serving = True
            heapq.heappush(self._jobs, job)
        return job.future

    def preempt_job(self, job: _Job) -> None:
        """Suspend the running `job` while others have earlier deadlines."""
        self._charge_time(job)
        with self._lock:
            if not self._jobs or job < self._jobs[0]:
                return
            self._executor.submit(self._serve_queue)
            job.resume_event = threading.Event()
            heapq.heappush(self._jobs, job)
        job.resume_event.wait()

    def _serve_queue(self) -> None:
        while job := self._pop_job():
            self._charged_at = time.monotonic()
            if job.resume_event:
                job.resume_event.set()  # its thread serves the queue from now on
                return
            if job.future.set_running_or_notify_cancel():
                _thread_state.scheduler, _thread_state.job = self, job
                try:
                    job.future.set_result(job.call())
                except Exception as error:
                    job.future.set_exception(error)
                _thread_state.job = None
                self._charge_time(job)

    def _pop_job(self) -> _Job | None:
        with self._lock:
            self._is_serving = bool(self._jobs)
            return heapq.heappop(self._jobs) if self._jobs else None

    def _charge_time(self, job: _Job) -> None:
        now = time.monotonic()
        elapsed_s, self._charged_at = now - self._charged_at, now
        job.run_s += elapsed_s
        job.deadline += LONG_JOB_PENALTY * min(elapsed_s, max(job.run_s - TIME_SLICE_S, 0))
        if job.priority < Priority.VERIFICATION:
            self._busy_s, self._busy_updated_at = self._get_recent_busy_s() + elapsed_s, now


@cache
def get_scheduler() -> InferenceScheduler:
    return InferenceScheduler()


def create_onnx_session(path: Path, thread_count: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it would cache an allocation plan for every input length
    options.enable_cpu_mem_arena = False  # each model would keep its longest input's memory
    # Idle threads would otherwise spin, and take a core from the next model.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
