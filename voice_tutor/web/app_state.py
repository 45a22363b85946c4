"""Holds the server's shared state: models, storage and the active lesson connections."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from cachetools import TTLCache

from voice_tutor.authoring.scene_editor import SceneEditor
from voice_tutor.cluster.remote_engines import Cluster
from voice_tutor.config import Settings, get_database_path
from voice_tutor.errors import UserError
from voice_tutor.session.factory import SessionFactory
from voice_tutor.session.speech_engines import SpeechModels
from voice_tutor.speech.vad.personal_vad import VoiceProfile
from voice_tutor.storage import auth_sessions, erasure, learners, llm_calls, merging, school
from voice_tutor.storage.auth_sessions import AuthSession
from voice_tutor.storage.copies import erase_from_copies
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.store import Database, DatabaseError, Store
from voice_tutor.web.authentication import Authenticator
from voice_tutor.web.connection_registry import ConnectionRegistry
from voice_tutor.web.enrollment_state import EnrollmentState
from voice_tutor.web.llm_server import LlmServerManager
from voice_tutor.web.presence import LEVEL_HISTORY_LENGTH
from voice_tutor.web.presenter import ClipCache

VOICE_PROFILE_CACHE_SIZE = 4096
VOICE_PROFILE_TTL_S = 2 * 3600

CLEANUP_INTERVAL_S = 3
RETENTION_INTERVAL_S = 3600
MAX_QUICK_VACUUM_BYTES = 8_000_000


@dataclass
class AppState:
    settings: Settings
    store: Store
    factory: SessionFactory
    speech_engines: SpeechModels
    recording_store: RecordingStore
    authenticator: Authenticator
    registry: ConnectionRegistry
    cluster: Cluster | None = None
    network_url: str = ""  # empty unless other machines can connect
    enrollment: EnrollmentState = field(default_factory=EnrollmentState)
    drafting_learner_ids: set[int] = field(default_factory=set)
    # The dictionaries are keyed by learner id.
    clip_caches: defaultdict[int, ClipCache] = field(default_factory=lambda: defaultdict(ClipCache))
    voice_levels_db: defaultdict[int, deque[float]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=LEVEL_HISTORY_LENGTH))
    )
    # Keyed by the token hash of a sign-in, because the next one may use another microphone.
    voice_profiles: TTLCache[str, VoiceProfile] = field(
        default_factory=lambda: TTLCache(VOICE_PROFILE_CACHE_SIZE, VOICE_PROFILE_TTL_S)
    )

    @cached_property
    def llm_server(self) -> LlmServerManager:
        return LlmServerManager(self.factory)

    @cached_property
    def scene_editor(self) -> SceneEditor:
        return SceneEditor(self.factory)

    @property
    def are_models_unavailable(self) -> bool:
        return bool(self.cluster and self.cluster.client.is_unavailable)

    def disconnect_learner(self, learner_id: int) -> None:
        self.registry.evict_connection(learner_id, "signed_out")
        self.voice_levels_db.pop(learner_id, None)
        self.clip_caches.pop(learner_id, None)

    def disconnect_archived_learners(self) -> None:
        for learner_id in school.list_archived_ids(self.store.db):
            self.disconnect_learner(learner_id)

    async def end_auth_sessions(self, *ending_sessions: AuthSession) -> None:
        """End `ending_sessions`, and clean up after any ended externally, as by `forget`."""
        with ExitStack() as after_erasure:  # a guest is notified of the sign-out only once the data is gone
            for auth_session in ending_sessions:
                learner_id = auth_session.learner_id or 0
                if (learner := learners.get_learner(self.store.db, learner_id)) and learner.is_guest:
                    after_erasure.callback(self.disconnect_learner, learner_id)
                else:
                    self.disconnect_learner(learner_id)
                await self.store.write(auth_sessions.delete_session, auth_session)
            for guest in auth_sessions.list_signed_out_guests(self.store.db):
                after_erasure.callback(self.disconnect_learner, guest.id)
                await self.store.write(erasure.delete_learner, guest)
            await self._finish_erasures()
        signed_in_ids = {active.learner_id for active in auth_sessions.list_sessions(self.store.db)}
        for learner_id in set(self.clip_caches) - signed_in_ids:
            self.disconnect_learner(learner_id)

    async def _finish_erasures(self) -> None:
        if erasure.has_pending_erasures(self.store.db):
            # VACUUM blocks all writers, so for a large file it is deferred until no lesson is active.
            allow_vacuum = not self.registry.connections or get_database_path().stat().st_size < MAX_QUICK_VACUUM_BYTES
            await self.store.write(erasure.finish_erasures, self.recording_store, allow_vacuum)

    async def erase_learner(self, learner: Learner) -> bool:
        """Return False if a reader still blocks WAL truncation after `ERASE_TIMEOUT_S`."""
        data_directory = self.factory.data_directory
        for directory in merging.list_recording_directories(self.store.db, learner):
            await asyncio.to_thread(erase_from_copies, data_directory, learner.key, directory)
        self.disconnect_learner(learner.id)
        await self.store.write(erasure.delete_learner, learner)
        deadline = time.monotonic() + erasure.ERASE_TIMEOUT_S
        while not await self.store.write(erasure.finish_erasures, self.recording_store):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(erasure.ERASE_RETRY_INTERVAL_S)
        return True

    def erase_guests(self, db: Database) -> None:
        """Erase all guests from `db`. Called at shutdown."""
        auth_sessions.delete_guest_sessions(db)
        for guest in auth_sessions.list_signed_out_guests(db):
            erasure.delete_learner(db, guest)
        erasure.finish_erasures(db, self.recording_store)

    async def run_cleanup_loop(self) -> None:
        """Periodically end idle sessions and delete expired LLM calls and recordings."""
        last_expiry_at = -RETENTION_INTERVAL_S
        while True:
            try:
                await self.end_auth_sessions(*self.authenticator.list_idle_sessions())
                if time.time() > last_expiry_at + RETENTION_INTERVAL_S:
                    last_expiry_at = round(now := time.time())
                    await self.store.write(llm_calls.delete_expired_calls, now, self.settings.llm.trace_days)
                    await asyncio.to_thread(self.recording_store.delete_expired, now, self.settings.recording_days)
            except (DatabaseError, OSError, UserError) as error:
                logging.warning("Database cleanup failed: %s", error)
            await asyncio.sleep(CLEANUP_INTERVAL_S)
