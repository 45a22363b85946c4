"""Stores kiosk authentication sessions. Tokens, PINs and the password are stored as hashes."""

import hashlib
import secrets
import sqlite3
from contextlib import suppress
from dataclasses import dataclass

from sqlite_utils import Database

from voice_tutor.storage import learners
from voice_tutor.storage.learners import Learner

GUEST_NAME = "Guest"


@dataclass(frozen=True)
class AuthSession:
    token_hash: str
    learner_id: int | None  # None for the teacher
    last_seen_at: float


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def create_session(db: Database, learner_id: int | None, now: float) -> str:
    """Return a new session's token. Deletes any other session of the same learner."""
    token = secrets.token_urlsafe(32)
    with db.atomic():
        db.execute("DELETE FROM sign_ins WHERE learner_id = ?", [learner_id])
        db.execute("INSERT INTO sign_ins VALUES (?, ?, ?)", [_hash_token(token), learner_id, now])
    return token


def create_learner_session(db: Database, learner_id: int, pin_hash: str, now: float) -> str | None:
    """Return a new session's token, or None if the learner's hash is no longer the verified `pin_hash`."""
    return create_session(db, learner_id, now) if pin_hash == get_pin_hash(db, learner_id) else None


def find_session(db: Database, token: str) -> AuthSession | None:
    rows = db.execute("SELECT * FROM sign_ins WHERE token_hash = ?", [_hash_token(token)])
    return next((AuthSession(*row) for row in rows.fetchall()), None)


def renew_session(db: Database, auth_session: AuthSession, now: float) -> None:
    with suppress(sqlite3.OperationalError), db.atomic():  # `TurnRepository` reports a full disk
        db.execute("UPDATE sign_ins SET seen = ? WHERE token_hash = ?", [now, auth_session.token_hash])


def delete_session(db: Database, auth_session: AuthSession) -> None:
    with db.atomic():
        db.execute("DELETE FROM sign_ins WHERE token_hash = ?", [auth_session.token_hash])


def list_sessions(db: Database) -> list[AuthSession]:
    return [AuthSession(*row) for row in db.execute("SELECT * FROM sign_ins")]


def create_guest_session(db: Database, now: float) -> str:
    with db.atomic():
        # A normalized name has no newline, so no lookup by name matches this key.
        row = {"key": f"\n{secrets.token_hex(8)}", "name": GUEST_NAME, "is_guest": 1}
        return create_session(db, db.table("learners").insert(row | {"last_seen": 0}).last_rowid, now)


def delete_guest_sessions(db: Database) -> None:
    with db.atomic():
        guests_query = "SELECT id FROM learners WHERE is_guest"
        db.execute(f"DELETE FROM sign_ins WHERE learner_id IN ({guests_query})")


def list_signed_out_guests(db: Database) -> list[Learner]:
    signed_in_query = "SELECT learner_id FROM sign_ins WHERE learner_id NOT NULL"
    rows = db["learners"].rows_where(f"is_guest AND id NOT IN ({signed_in_query})")
    return list(map(learners.parse_learner_row, rows))


def get_pin_hash(db: Database, learner_id: int) -> str | None:
    """Return None if the learner is unknown, is archived or has no PIN."""
    query = "SELECT pin_hash FROM learners WHERE id = ? AND NOT is_archived"
    return next((pin_hash for (pin_hash,) in db.execute(query, [learner_id]).fetchall()), None)


def set_pin_hash(db: Database, learner_id: int, pin_hash: str) -> None:
    """Store a PIN that the teacher issued. The learner can change it, and cannot remove it."""
    with db.atomic():
        db.execute("UPDATE learners SET pin_hash = ?, is_local_profile = 0 WHERE id = ?", [pin_hash, learner_id])
        db.execute("DELETE FROM sign_ins WHERE learner_id = ?", [learner_id])


def get_password_hash(db: Database) -> str | None:
    return next((row["password_hash"] for row in db["teacher"].rows), None)


def set_password_hash(db: Database, password_hash: str) -> None:
    with db.atomic():
        db.execute("INSERT OR REPLACE INTO teacher VALUES (1, ?)", [password_hash])
        db.execute("DELETE FROM sign_ins WHERE learner_id IS NULL")
