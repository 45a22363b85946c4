"""Stores what the learner's page manages for a learner: a self-created profile, its PIN and the page's language."""

from dataclasses import dataclass
from itertools import chain, count

from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.storage import auth_sessions, learners

_PINLESS_PROFILE_FILTER = "is_local_profile AND pin_hash IS NULL AND NOT is_archived"


@dataclass(frozen=True)
class Account:
    has_pin: bool
    is_local_profile: bool  # created on the page, and never given a PIN by the teacher
    page_language: str  # "" follows the browser


def get_account(db: Database, learner_id: int) -> Account:
    query = "SELECT pin_hash NOT NULL, is_local_profile, page_language FROM learners WHERE id = ?"
    has_pin, is_local_profile, page_language = db.execute(query, [learner_id]).fetchone() or (False, False, "")
    return Account(bool(has_pin), bool(is_local_profile), page_language)


def is_pinless_profile(db: Database, learner_id: int) -> bool:
    return bool(
        db.execute(f"SELECT 1 FROM learners WHERE id = ? AND {_PINLESS_PROFILE_FILTER}", [learner_id]).fetchall()
    )


def list_pinless_profiles(db: Database) -> list[dict[str, object]]:
    """Return the `id` and `name` of each profile that opens without a PIN."""
    return list(db.query(f"SELECT id, name FROM learners WHERE {_PINLESS_PROFILE_FILTER} ORDER BY id"))


def has_pin_protected_learners(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM learners WHERE pin_hash NOT NULL LIMIT 1").fetchall())


def create_profile(db: Database, name: str, now: float) -> str:
    """Create a profile and return its session token. An empty `name` selects the first unused default name.

    Raise `UserError` if `name` exists. The database's first learner also becomes the terminal's default learner.
    """
    used_keys = {key for (key,) in db.execute("SELECT key FROM learners WHERE NOT is_guest").fetchall()}
    default_names = chain([learners.DEFAULT_NAME], (f"{learners.DEFAULT_NAME} {number}" for number in count(2)))
    name = name or next(candidate for candidate in default_names if candidate not in used_keys)
    with db.atomic():
        rows = (
            not learners.match_learners(db, name)
            and db.execute(
                "INSERT INTO learners (key, name, last_seen, is_local_profile) VALUES (?, ?, ?, 1)"
                " ON CONFLICT (key) DO NOTHING RETURNING id",
                [name.casefold(), name, 0 if used_keys else now],
            ).fetchall()
        )
        if not rows:
            raise UserError("That name is already in use.")
        return auth_sessions.create_session(db, rows[0][0], now)


def open_profile(db: Database, learner_id: int, now: float) -> str | None:
    """Return a session token, or None unless `learner_id` is a profile without a PIN."""
    return auth_sessions.create_session(db, learner_id, now) if is_pinless_profile(db, learner_id) else None


def replace_pin_hash(db: Database, learner_id: int, old_hash: str | None, new_hash: str | None) -> bool:
    """Return False, and change nothing, if the stored hash is no longer `old_hash`. Sessions stay valid."""
    with db.atomic():
        query = "UPDATE learners SET pin_hash = ? WHERE id = ? AND pin_hash IS ?"
        return bool(db.execute(query, [new_hash, learner_id, old_hash]).rowcount)
