"""Holds previews, running enrollments and recently issued PINs. They are kept in memory and never written to disk."""

import asyncio
from dataclasses import dataclass, field

from cachetools import TTLCache

from voice_tutor.roster.parser import ClassList
from voice_tutor.roster.sheets import Sheet

RETENTION_S = 12 * 3600
MAX_DRAFTS = 16
MAX_JOBS = 5000
MAX_KNOWN_PINS = 20_000


@dataclass
class Draft:
    """A class list that is being previewed. `content` is empty for a learner who was typed into the form."""

    content: bytes
    sheets: list[Sheet]
    class_list: ClassList
    overrides: dict[str, str]
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass
class PinJob:
    """Hashes PINs and stores them, independently of the request that started it."""

    total_count: int
    done_count: int = 0
    task: asyncio.Task[list[int]] = field(init=False)  # returns the learner ids


@dataclass
class EnrollmentState:
    drafts: TTLCache[str, Draft] = field(default_factory=lambda: TTLCache(MAX_DRAFTS, RETENTION_S))
    jobs: TTLCache[str, PinJob] = field(default_factory=lambda: TTLCache(MAX_JOBS, RETENTION_S))
    # Keyed by hash, so a PIN that was changed since is not found.
    pins_by_hash: TTLCache[str, str] = field(default_factory=lambda: TTLCache(MAX_KNOWN_PINS, RETENTION_S))
