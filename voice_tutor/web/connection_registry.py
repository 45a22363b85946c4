"""Admits lesson connections within the kiosk's capacity, and owns the work that outlives them."""

import asyncio
import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, Protocol

from voice_tutor.config import KioskConfig
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.session.lesson import LessonSession
from voice_tutor.storage.learners import Learner

VERIFICATION_TIMEOUT_S = 60
RECONNECT_TIMEOUT_S = 30  # how long a dropped connection's capacity stays reserved


class Connection(Protocol):
    learner: Learner
    is_voice_mode: bool
    session: LessonSession | None

    @property
    def last_active_at(self) -> float: ...

    def close_connection(self, reason: str) -> None: ...


class ConnectionRegistry:
    def __init__(self, config: KioskConfig) -> None:
        self._config = config
        # The dictionaries are keyed by learner id.
        self.connections: dict[int, Connection] = {}
        self._reservations: dict[int, tuple[Connection, float]] = {}  # with expiry times
        self._last_writes: dict[int, Future[Any]] = {}  # of ended sessions
        self._pending_verifications: set[asyncio.Task[None]] = set()  # of ended sessions

    @property
    def pending_verification_count(self) -> int:
        """The number of stored answers that await audio verification."""
        sessions = [connection.session for connection in self.connections.values() if connection.session]
        active_tasks = (task for session in sessions for task in session.pending_verifications)
        return sum(not task.done() for task in {*self._pending_verifications, *active_tasks})

    def adopt_session(self, learner_id: int, session: LessonSession) -> None:
        """Take ownership of the verification tasks and queued writes of `session`, which has ended."""
        self._pending_verifications.update(session.pending_verifications)
        for task in session.pending_verifications:
            task.add_done_callback(self._reap_verification)
        self._last_writes = {key: write for key, write in self._last_writes.items() if not write.done()}
        if session.turn_repository and session.turn_repository.last_write:
            self._last_writes[learner_id] = session.turn_repository.last_write

    def _reap_verification(self, task: asyncio.Task[None]) -> None:
        self._pending_verifications.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logging.error("Audio verification failed.", exc_info=error)

    async def wait_for_writes(self, learner_id: int) -> None:
        """Wait until the turns of the ended sessions of `learner_id` are stored."""
        if last_write := self._last_writes.get(learner_id):
            await asyncio.wait([asyncio.wrap_future(last_write)])

    async def wait_for_verifications(self) -> None:
        """Called at shutdown. An answer that is still unverified afterwards stays ungraded."""
        if self._pending_verifications:
            await asyncio.wait(self._pending_verifications, timeout=VERIFICATION_TIMEOUT_S)

    def register_connection(self, connection: Connection) -> bool:
        """Return False if there is no capacity. Replaces the learner's previous connection.

        Guests are evicted to admit an enrolled learner, longest idle first.
        """
        learner_id, now = connection.learner.id, time.monotonic()
        self._reservations = {
            reserved_id: reservation for reserved_id, reservation in self._reservations.items() if reservation[1] > now
        }
        occupants = (
            {reserved_id: reservation[0] for reserved_id, reservation in self._reservations.items()}
            | self.connections
            | {learner_id: connection}
        )
        guests = [
            occupant for occupant in occupants.values() if occupant.learner.is_guest > connection.learner.is_guest
        ]
        guests.sort(key=lambda guest: (guest.learner.id not in self._reservations, guest.last_active_at))
        evicted = []
        while not self._has_capacity(occupants.values()):
            if not guests:
                return False
            evicted.append(occupants.pop(guests.pop(0).learner.id))
        for guest in evicted:
            self.evict_connection(guest.learner.id, "at_capacity")
        self.evict_connection(learner_id, "elsewhere")
        self.connections[learner_id] = connection
        get_scheduler().learner_count = len(self.connections)
        return True

    def _has_capacity(self, connections: Iterable[Connection]) -> bool:
        """Voice and text connections share the CPU, so each uses 1/limit of the capacity."""
        config = self._config
        limits = (
            config.speaking_seats if connection.is_voice_mode else config.typing_seats for connection in connections
        )
        return sum(1 / limit for limit in limits) <= 1 + 1e-9

    def evict_connection(self, learner_id: int, reason: str) -> None:
        self._reservations.pop(learner_id, None)
        if connection := self.connections.pop(learner_id, None):
            connection.close_connection(reason)

    def unregister_connection(self, connection: Connection, was_dropped: bool) -> None:
        if self.connections.get(connection.learner.id) is connection:
            del self.connections[connection.learner.id]
            if was_dropped:
                self._reservations[connection.learner.id] = (connection, time.monotonic() + RECONNECT_TIMEOUT_S)
        get_scheduler().learner_count = len(self.connections)
