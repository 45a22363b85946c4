"""Creates, looks up and updates learners."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from rapidfuzz.distance import OSA
from sqlite_utils import Database

from voice_tutor.domain.learner_profile import LearnerProfile
from voice_tutor.errors import UserError

DEFAULT_NAME = "learner"
MAX_NAME_LENGTH = 80
CHARACTERS_PER_TYPO = 8
MIN_DISTINCTIVE_ID_LENGTH = 5  # a shorter student number may recur in another class


class AmbiguousLearnerError(UserError):
    pass


def build_key(name: str, student_id: str = "") -> str:
    """Return the unique `learners.key`. Namesakes must all have student numbers, and different ones."""
    return f"{name}\t{student_id}".strip().casefold()


@dataclass(frozen=True)
class Learner:
    id: int
    name: str
    recording_directory: str  # random, so the path does not reveal the name
    profile: LearnerProfile
    is_guest: bool = False  # a kiosk guest, erased at sign-out
    student_id: str = ""

    @property
    def key(self) -> str:
        return build_key(self.name, self.student_id)


PLACEHOLDER_LEARNER = Learner(0, DEFAULT_NAME, "", LearnerProfile())


def parse_learner_row(row: dict[str, Any]) -> Learner:
    fields = {field: row[field] for field in LearnerProfile.model_fields}
    profile = LearnerProfile.model_validate(fields | {"recordings": bool(row["recordings"])})
    return Learner(row["id"], row["name"], row["folder"], profile, bool(row["is_guest"]), row["student_id"] or "")


def normalize_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", name).replace("’", "'").split())
    name = re.sub(r"(?<=[\u3400-\u9fff]) (?=[\u3400-\u9fff])", "", name)  # CJK name padding
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(f"A learner's name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def list_learners(db: Database) -> list[Learner]:
    """Return all non-guest learners, most recently seen first."""
    rows = db["learners"].rows_where("NOT is_guest", order_by="last_seen DESC")
    return list(map(parse_learner_row, rows))


def match_learners(db: Database, identifier: str) -> list[Learner]:
    """Return each learner whose name, student number, or name and number is the normalized `identifier`."""
    text = identifier.casefold()
    rows = db["learners"].rows_where(
        "key IN (:text, :pair) OR key BETWEEN :text || char(9) AND :text || char(10)"
        " OR student_id = :text COLLATE NOCASE",
        {"text": text, "pair": "\t".join(text.rsplit(" ", 1))},
    )
    return list(map(parse_learner_row, rows))


def get_identifier(db: Database, name: str, student_id: str) -> str:
    """Return the best text that selects only the learner with `name` and `student_id`."""
    choices = (student_id, name) if len(student_id) >= MIN_DISTINCTIVE_ID_LENGTH else (name, student_id)
    unique_choices = (text for text in choices if text and len(match_learners(db, text)) == 1)
    return next(unique_choices, f"{name} {student_id}".strip())


def _find_only_match(db: Database, identifier: str) -> Learner | None:
    if len(matches := match_learners(db, normalize_name(identifier))) > 1:
        choices = ", ".join(f"'{get_identifier(db, match.name, match.student_id)}'" for match in matches)
        raise AmbiguousLearnerError(f"'{identifier}' fits {len(matches)} learners. Give one of these: {choices}.")
    return matches[0] if matches else None


def find_learner(db: Database, name: str | None) -> Learner:
    """Look up `name` as `match_learners` does. If it is None, return the last seen learner or `PLACEHOLDER_LEARNER`."""
    if name is None:
        # Kiosk learners have `last_seen` 0 until they are selected by name in the terminal.
        rows = db["learners"].rows_where("last_seen > 0", order_by="last_seen DESC", limit=1)
        return next(map(parse_learner_row, rows), PLACEHOLDER_LEARNER)
    if learner := _find_only_match(db, name):
        return learner
    similar_name = find_similar_name(db, name)
    hint = f"Did you mean '{similar_name}'?" if similar_name else "`voice-tutor learners` lists them."
    raise UserError(f"There is no learner '{normalize_name(name)}'. {hint}")


def find_similar_name(db: Database, name: str) -> str | None:
    """Return the name that `name` may be a typo of, or None if `name` itself exists."""
    key = normalize_name(name).casefold()
    names_by_key = {other.casefold(): other for (other,) in db.execute("SELECT name FROM learners WHERE NOT is_guest")}
    if match_learners(db, key) or not names_by_key:
        return None
    distances = {
        other_key: OSA.distance(*(text.replace(" ", "") for text in (key, other_key))) for other_key in names_by_key
    }
    nearest_key = min(distances, key=distances.__getitem__)
    max_edits = min(1 + len(key) // CHARACTERS_PER_TYPO, len(key) - 1)
    return names_by_key[nearest_key] if distances[nearest_key] <= max_edits else None


def get_learner(db: Database, learner_id: int) -> Learner | None:
    return next(map(parse_learner_row, db["learners"].rows_where("id = ?", [learner_id])), None)


def get_or_create_learner(db: Database, name: str | None, now: float, as_default: bool = True) -> Learner:
    """If `as_default`, also make this the learner that `find_learner(db, None)` returns."""
    learner = find_learner(db, None) if name is None else _find_only_match(db, name)
    if learner is PLACEHOLDER_LEARNER:
        learner = _find_only_match(db, DEFAULT_NAME)
    name = normalize_name(name or DEFAULT_NAME)
    with db.atomic():
        [[learner_id]] = db.execute(
            "INSERT INTO learners (id, key, name, last_seen) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET last_seen = excluded.last_seen RETURNING id",
            [learner and learner.id, learner.key if learner else build_key(name), name, now if as_default else 0],
        ).fetchall()
    return parse_learner_row(db.table("learners").get(learner_id))


def update_learner(db: Database, learner: Learner, now: float, **changes: object) -> None:
    level_fields = {"level_since": now} if "level" in changes else {}
    db.table("learners").update(learner.id, changes | level_fields)
