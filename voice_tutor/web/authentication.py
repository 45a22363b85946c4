"""Verifies PINs, the teacher password and session tokens, and applies rate limits."""

import asyncio
import math
import secrets
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache
from limits import RateLimitItem, RateLimitItemPerDay, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from voice_tutor.config import KioskConfig
from voice_tutor.errors import UserError
from voice_tutor.roster.pins import HASHER, verify_secret
from voice_tutor.storage import accounts, auth_sessions, learners
from voice_tutor.storage.auth_sessions import AuthSession
from voice_tutor.storage.store import Store

PIN_LIMITS_PER_NAME = RateLimitItemPerMinute(5, 5), RateLimitItemPerDay(30)
PIN_LIMIT_PER_ADDRESS = RateLimitItemPerMinute(120)  # a classroom may share one address
PASSWORD_LIMIT_PER_ADDRESS = RateLimitItemPerMinute(10, 5)
GUEST_LIMITS_PER_ADDRESS = RateLimitItemPerMinute(600), RateLimitItemPerDay(10_000)
IDLE_GRACE_S = 30  # lets the page time out first; it reports activity only periodically
CLOSED_PAGE_TIMEOUT_S = 8
PROFILE_IDLE_TIMEOUT_S = 10 * 365 * 86_400  # finite, so that `schedule_expiry` can subtract it
RENEWAL_CACHE_SIZE = 10_000
PASSWORD_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


class RateLimitError(Exception):
    pass


def normalize_secret(secret: str) -> str:
    """Apply NFKC and strip whitespace, because Chinese IMEs produce full-width digits."""
    return unicodedata.normalize("NFKC", secret).strip().encode(errors="replace").decode()


class Authenticator:
    def __init__(self, store: Store, config: KioskConfig, is_local: bool = False) -> None:
        """`is_local` is True if the server is reachable only from its own machine."""
        self._store, self._config = store, config
        self.allows_profiles = is_local and config.guests  # without guests, only enrolled learners are admitted
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._hash_executor = ThreadPoolExecutor(1, "hashing")
        self._last_seen_times = LRUCache[str, float](RENEWAL_CACHE_SIZE)  # by token hash; the database may lag
        self._failed_learner_ids: set[int] = set()  # only these can be locked out
        self._dummy_hash = HASHER.hash(secrets.token_hex())

    async def reset_teacher_password(self) -> str:
        groups = ("".join(secrets.choice(PASSWORD_ALPHABET) for _ in range(4)) for _ in range(4))
        await self._store.write(auth_sessions.set_password_hash, HASHER.hash(password := "-".join(groups)))
        return password

    async def hash_pin(self, pin: str) -> str:
        return await asyncio.wrap_future(self._hash_executor.submit(HASHER.hash, pin))

    def reset_rate_limit(self, learner_id: int) -> None:
        self._failed_learner_ids.discard(learner_id)
        for limit in PIN_LIMITS_PER_NAME:
            self._limiter.clear(limit, "learner", str(learner_id))

    def list_locked_out_ids(self) -> list[int]:
        return [
            learner_id
            for learner_id in self._failed_learner_ids
            if not all(self._limiter.test(limit, "learner", str(learner_id)) for limit in PIN_LIMITS_PER_NAME)
        ]

    async def authenticate_learner(self, identifier: str, pin: str, address: str) -> str | None:
        """Return a token, or None unless `identifier` selects exactly one learner and `pin` is theirs."""
        try:
            identifier = learners.normalize_name(identifier)
        except UserError:
            return None
        matches = learners.match_learners(self._store.db, identifier)
        learner_id = matches[0].id if len(matches) == 1 else 0
        if not (pin_hash := await self.verify_pin(learner_id, pin, address, identifier)):
            return None
        return await self._store.write(auth_sessions.create_learner_session, learner_id, pin_hash, time.time())

    async def verify_pin(self, learner_id: int, pin: str, address: str, identifier: str = "") -> str | None:
        """Return the PIN hash, or None. If `learner_id` is 0, `identifier` is throttled and timed as a learner is."""
        if not self._limiter.test(PIN_LIMIT_PER_ADDRESS, "guesses", address):
            raise RateLimitError
        subject = ("learner", str(learner_id)) if learner_id else ("name", identifier.casefold())
        self._enforce_rate_limits(*subject, *PIN_LIMITS_PER_NAME)
        pin_hash = auth_sessions.get_pin_hash(self._store.db, learner_id)
        if not (await self._verify_secret(pin_hash or self._dummy_hash, pin) and pin_hash):
            self._limiter.hit(PIN_LIMIT_PER_ADDRESS, "guesses", address)
            self._failed_learner_ids.add(learner_id)
            return None
        self.reset_rate_limit(learner_id)
        return pin_hash

    def consume_registration_quota(self, address: str) -> None:
        """Count one new guest or profile from `address`, or raise `RateLimitError`."""
        self._enforce_rate_limits("guests", address, *GUEST_LIMITS_PER_ADDRESS)

    async def create_guest_session(self, address: str) -> str:
        self.consume_registration_quota(address)
        return await self._store.write(auth_sessions.create_guest_session, time.time())

    async def authenticate_teacher(self, password: str, address: str) -> str | None:
        self._enforce_rate_limits("password", address, PASSWORD_LIMIT_PER_ADDRESS)
        if not await self._verify_secret(auth_sessions.get_password_hash(self._store.db) or self._dummy_hash, password):
            return None
        self._limiter.clear(PASSWORD_LIMIT_PER_ADDRESS, "password", address)
        return await self._store.write(auth_sessions.create_session, None, time.time())

    def consume_answer_quota(self, address: str) -> bool:
        """Count one answer from `address`. Return False if its daily quota is exceeded."""
        return self._limiter.hit(RateLimitItemPerDay(self._config.answers_per_address), address)

    def get_learner_session(self, token: str) -> AuthSession | None:
        auth_session = auth_sessions.find_session(self._store.db, token)
        return auth_session if auth_session and auth_session.learner_id and not self._is_idle(auth_session) else None

    def get_teacher_session(self, token: str) -> AuthSession | None:
        auth_session = auth_sessions.find_session(self._store.db, token)
        return (
            auth_session
            if auth_session and auth_session.learner_id is None and not self._is_idle(auth_session)
            else None
        )

    def list_idle_sessions(self) -> list[AuthSession]:
        return list(filter(self._is_idle, auth_sessions.list_sessions(self._store.db)))

    def renew_session(self, auth_session: AuthSession, last_seen_at: float) -> None:
        """Store `last_seen_at` in the background, so that no request waits for the write lock."""
        self._last_seen_times[auth_session.token_hash] = last_seen_at
        self._store.submit(lambda db: auth_sessions.renew_session(db, auth_session, last_seen_at))

    def schedule_expiry(self, auth_session: AuthSession) -> None:
        """Expire `auth_session` within `CLOSED_PAGE_TIMEOUT_S`, unless a request renews it."""
        last_seen_at = time.time() + CLOSED_PAGE_TIMEOUT_S - self._get_idle_timeout_s(auth_session)
        self.renew_session(auth_session, min(last_seen_at, self._get_last_seen_at(auth_session)))

    def _get_last_seen_at(self, auth_session: AuthSession) -> float:
        return self._last_seen_times.get(auth_session.token_hash, auth_session.last_seen_at)

    def _get_idle_timeout_s(self, auth_session: AuthSession) -> float:
        config = self._config
        if auth_session.learner_id and accounts.is_pinless_profile(self._store.db, auth_session.learner_id):
            # A session from an earlier, local run is invalid once the kiosk is open to a network.
            return PROFILE_IDLE_TIMEOUT_S if self.allows_profiles else -math.inf
        return config.idle_s + min(IDLE_GRACE_S, config.idle_s) if auth_session.learner_id else config.teacher_idle_s

    def _is_idle(self, auth_session: AuthSession) -> bool:
        return time.time() - self._get_last_seen_at(auth_session) > self._get_idle_timeout_s(auth_session)

    def _enforce_rate_limits(self, namespace: str, identifier: str, *limits: RateLimitItem) -> None:
        """Count an attempt or raise `RateLimitError`.

        Call this before verification, so that concurrent attempts are counted too.
        """
        if not all(self._limiter.hit(limit, namespace, identifier) for limit in limits):
            raise RateLimitError

    async def _verify_secret(self, secret_hash: str, secret: str) -> bool:
        return await asyncio.wrap_future(
            self._hash_executor.submit(verify_secret, secret_hash, normalize_secret(secret))
        )
