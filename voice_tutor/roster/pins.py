"""Generates, hashes and verifies PINs."""

import os
import secrets
import sys
import threading
from contextlib import suppress

import argon2

# OWASP's minimum Argon2id parameters, because a whole class signs in within one minute.
HASHER = argon2.PasswordHasher(time_cost=2, memory_cost=19_456, parallelism=1)
PIN_DIGITS = 6
BULK_HASHING_NICENESS = 10


def generate_pin() -> str:
    """Return a random PIN with no leading zero, which a spreadsheet would drop."""
    min_pin = 10 ** (PIN_DIGITS - 1)
    return str(min_pin + secrets.randbelow(9 * min_pin))


def verify_secret(secret_hash: str, secret: str) -> bool:
    with suppress(argon2.exceptions.VerificationError):
        return HASHER.verify(secret_hash, secret)
    return False


def prepare_pin(requested_pin: str, stored_hash: str | None) -> tuple[str, str | None]:
    """Return the PIN, or "" if it is unknown, and the new hash, or None if `stored_hash` stays valid."""
    if stored_hash and (not requested_pin or verify_secret(stored_hash, requested_pin)):
        return requested_pin, None
    return (pin := requested_pin or generate_pin()), HASHER.hash(pin)


def lower_thread_priority() -> None:
    """Let lessons take the CPU first. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        with suppress(PermissionError):  # the priority is lower already
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), BULK_HASHING_NICENESS)
