"""Adds learners to classes, and lists them with the fields that identify them."""

from dataclasses import dataclass

from sqlite_utils import Database

from voice_tutor.storage import auth_sessions, classes, learners


@dataclass(frozen=True)
class Member:
    id: int
    name: str
    class_id: int | None
    class_name: str
    student_id: str
    is_archived: bool
    pin_hash: str | None


@dataclass(frozen=True)
class Enrollment:
    learner_id: int | None  # None for a new learner
    name: str
    class_name: str = ""  # "" keeps the class, unless that is archived
    student_id: str = ""
    pin_hash: str | None = None  # None keeps the PIN


def list_members(db: Database, class_id: int | None = None, learner_id: int | None = None) -> list[Member]:
    """Return the learners who are not guests. Each argument that is not None is a filter."""
    query = (
        "SELECT l.id, l.name, class_id, coalesce(c.name, ''), coalesce(student_id, ''), l.is_archived, pin_hash"
        " FROM learners l LEFT JOIN classes c ON c.id = class_id WHERE NOT is_guest"
        f"{' AND class_id = :class_id' * bool(class_id)}{' AND l.id = :id' * bool(learner_id)} ORDER BY l.id"
    )
    return [Member(*row) for row in db.execute(query, {"class_id": class_id, "id": learner_id}).fetchall()]


def list_archived_class_names(db: Database) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM classes WHERE is_archived").fetchall()}


def enroll_learners(db: Database, enrollments: list[Enrollment]) -> list[int]:
    """Store `enrollments` in one transaction, and return their learner ids. An archived learner is restored."""
    learner_ids = []
    with db.atomic():
        for item in enrollments:
            key = learners.build_key(item.name, item.student_id)
            [[learner_id]] = db.execute(
                "INSERT INTO learners (id, key, name, student_id, class_id, last_seen) VALUES (?, ?, ?, ?, ?, 0)"
                " ON CONFLICT (id) DO UPDATE SET key = excluded.key, name = excluded.name, is_archived = 0,"
                " student_id = excluded.student_id, class_id = coalesce(excluded.class_id,"
                " (SELECT id FROM classes WHERE id = learners.class_id AND NOT classes.is_archived)) RETURNING id",
                [
                    item.learner_id,
                    key,
                    item.name,
                    item.student_id or None,
                    classes.get_or_create_class_id(db, item.class_name),
                ],
            ).fetchall()
            if item.pin_hash:
                auth_sessions.set_pin_hash(db, learner_id, item.pin_hash)
            learner_ids.append(learner_id)
    return learner_ids


def replace_pins(db: Database, members: list[Member], pin_hashes: list[str | None]) -> list[int]:
    """Store `pin_hashes` and return the ids of `members`. A PIN that changed since `members` was read is kept."""
    with db.atomic():
        for member, pin_hash in zip(members, pin_hashes, strict=True):
            if pin_hash and db["learners"].count_where("id = ? AND pin_hash IS ?", [member.id, member.pin_hash]):
                auth_sessions.set_pin_hash(db, member.id, pin_hash)
    return [member.id for member in members]
