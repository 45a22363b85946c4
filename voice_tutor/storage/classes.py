"""Stores the classes that learners belong to."""

import unicodedata
from dataclasses import dataclass

from sqlite_utils import Database

from voice_tutor.errors import UserError

MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class SchoolClass:
    id: int
    name: str
    is_archived: bool


def normalize_class_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", name).split())
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(f"A class's name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def get_class(db: Database, class_id: int) -> SchoolClass | None:
    return next((SchoolClass(**row) for row in db["classes"].rows_where("id = ?", [class_id])), None)


def get_or_create_class_id(db: Database, name: str) -> int | None:
    """Return None for an empty `name`, which stands for no class."""
    query = "INSERT INTO classes (name) VALUES (?) ON CONFLICT DO UPDATE SET name = name RETURNING id"
    return db.execute(query, [name]).fetchall()[0][0] if name else None
