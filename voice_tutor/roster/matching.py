"""Matches the rows of a class list to stored learners, and lists the questions that the teacher must answer."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from voice_tutor.roster.columns import NAME_ROLES
from voice_tutor.roster.entries import RosterEntry
from voice_tutor.roster.parser import ClassList
from voice_tutor.storage import enrollment
from voice_tutor.storage.enrollment import Enrollment, Member
from voice_tutor.storage.learners import MAX_NAME_LENGTH, MIN_DISTINCTIVE_ID_LENGTH
from voice_tutor.storage.store import Database

NEW_PERSON, REPEATED_ROW = "new", "repeat"  # answers; any other answer is a learner id
SAME_PERSON_KEY = "same-person"  # the override that answers each question that has one stored candidate


@dataclass
class Match:
    entry: RosterEntry
    member: Member | None = None
    candidates: list[Member] = field(default_factory=list)  # if the teacher must choose
    earlier_row: int = 0  # the number of a row that may be the same person
    new_name: str = ""  # the name that a different person gets
    answer: str = ""
    error: str = ""

    @property
    def is_question(self) -> bool:
        return bool(self.candidates or self.earlier_row)

    @property
    def status(self) -> str:
        if self.error or (self.is_question and not self.answer):
            return "unresolved"
        if not self.member:
            return "repeated" if self.answer == REPEATED_ROW else "new"
        if self.member.is_archived or self.entry.class_name not in ("", self.member.class_name):
            return "moved"
        is_same = self.entry.name == self.member.name and self.entry.student_id in ("", self.member.student_id)
        return "unchanged" if is_same else "updated"


@dataclass(frozen=True)
class Problem:
    row_key: str  # "" if it concerns the whole file
    message: str


@dataclass
class ImportPlan:
    matches: dict[str, Match]  # by row key
    problems: list[Problem]

    @property
    def accepted_matches(self) -> list[Match]:
        return [match for match in self.matches.values() if match.status not in ("repeated", "unresolved")]

    @property
    def version(self) -> str:
        """A digest of what the preview shows, so that nothing else is imported."""
        fields = [(match.entry, match.member, match.status) for match in self.matches.values()]
        return hashlib.sha256(repr(fields).encode()).hexdigest()


def create_enrollment(match: Match, pin_hash: str | None) -> Enrollment:
    entry = match.entry
    return Enrollment(
        match.member.id if match.member else None, entry.name, entry.class_name, entry.student_id, pin_hash
    )


def plan_import(
    db: Database, class_list: ClassList, overrides: Mapping[str, str], trusts_class: bool = True
) -> ImportPlan:
    """If `trusts_class`, a name that is already in the row's class is the same person."""
    rows = [(sheet, row) for sheet, row in class_list.iter_rows() if row.is_included is not False]
    matcher = _Matcher(db, [row.entry for _, row in rows if row.entry], trusts_class)
    plan = ImportPlan({}, [])
    for sheet, row in rows:
        problem = row.error
        if row.is_included is None:
            problem = "It is not clear whether this row is a learner."
        elif row.entry:
            answer = overrides.get(f"person-{row.key}", "")
            match = matcher.match_entry(row.entry, row.number, answer, overrides.get(SAME_PERSON_KEY) == "1")
            plan.matches[row.key] = match
            if match.status == "unresolved":
                other = f"is also in row {match.earlier_row}" if match.earlier_row else "may be a learner who is here"
                problem = (
                    match.error
                    or f"{row.entry.name} {other}, and no student number tells whether it is the same person."
                )
        if problem:
            plan.problems.append(Problem(row.key, f"{sheet.describe_row(row)}: {problem}"))
    roles = {role for sheet in class_list.sheets if sheet.is_included for table in sheet.tables for role in table.roles}
    if rows and roles and not roles & NAME_ROLES:
        plan.problems = [Problem("", "That file has no learners in it, because no column holds names.")]
    if not rows:
        plan.problems.append(Problem("", "That file has no learners in it."))
    return plan


def _get_base_name(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name).casefold()


def _get_id_key(student_id: str) -> str:
    """Return `student_id` without the leading zeros that a spreadsheet may have dropped."""
    return student_id.casefold().lstrip("0") or student_id


class _Matcher:
    """Matches entries in order. It keeps the invariant that namesakes all have different student numbers."""

    def __init__(self, db: Database, entries: list[RosterEntry], trusts_class: bool) -> None:
        self._trusts_class, self._archived_classes = trusts_class, enrollment.list_archived_class_names(db)
        self._members_by_name, self._members_by_id = defaultdict(list), defaultdict(list)
        self._used_names: defaultdict[str, dict[object, str]] = defaultdict(dict)  # each holder's student number
        for member in enrollment.list_members(db):
            self._members_by_name[_get_base_name(member.name)].append(member)
            self._members_by_id[_get_id_key(member.student_id)].append(member)
            self._used_names[member.name.casefold()][member.id] = member.student_id
        self._entry_counts = Counter((entry.name.casefold(), entry.class_name) for entry in entries)
        self._listed_ids = {(entry.name.casefold(), _get_id_key(entry.student_id)) for entry in entries}
        self._earlier_entries: defaultdict[str, list[tuple[int, RosterEntry]]] = defaultdict(list)
        self._claimed_ids: set[int] = set()

    def match_entry(self, entry: RosterEntry, row_number: int, answer: str, assumes_same_person: bool) -> Match:
        match, name_key, id_key = Match(entry), entry.name.casefold(), _get_id_key(entry.student_id)
        for number, other in self._earlier_entries[name_key]:
            if id_key and id_key == _get_id_key(other.student_id) and entry.class_name in ("", other.class_name):
                return Match(entry, answer=REPEATED_ROW)
            if not id_key or _get_id_key(other.student_id) in ("", id_key):
                match.earlier_row = number
        self._earlier_entries[name_key].append((row_number, entry))
        match.member, match.candidates = self._find_members(entry)
        if match.member:
            match.earlier_row = 0
        match.new_name = self._choose_name(entry)
        if assumes_same_person and not answer and len(match.candidates) == 1 and not match.earlier_row:
            answer = str(match.candidates[0].id)
        options = {str(member.id): member for member in match.candidates}
        if match.is_question and answer in (NEW_PERSON, *options, *[REPEATED_ROW] * bool(match.earlier_row)):
            match.answer, match.member = answer, options.get(answer)
        if entry.class_name in self._archived_classes:
            match.error = f"The class {entry.class_name} is archived. Restore or rename it first."
        if member := match.member:
            self._claimed_ids.add(member.id)
            is_same_id = _get_id_key(member.student_id) == id_key and len(member.student_id) > len(entry.student_id)
            student_id = member.student_id if is_same_id or not id_key else entry.student_id
            name = member.name if name_key in (_get_base_name(member.name), member.name.casefold()) else entry.name
            entry = replace(entry, name=name, student_id=student_id)
            del self._used_names[member.name.casefold()][member.id]
        if match.status not in ("repeated", "unresolved"):
            match.entry = replace(entry, name=self._choose_name(entry))
            self._used_names[match.entry.name.casefold()][object()] = entry.student_id
        return match

    def _find_members(self, entry: RosterEntry) -> tuple[Member | None, list[Member]]:
        """Return the learner who is certainly `entry`, or else those who may be."""
        name_key, id_key = entry.name.casefold(), _get_id_key(entry.student_id)
        namesakes = [
            member
            for member in self._members_by_name[_get_base_name(entry.name)]
            if member.id not in self._claimed_ids and name_key in (member.name.casefold(), _get_base_name(member.name))
        ]
        # A short number may be a position in one class, so it identifies nobody outside that class.
        holders = [
            member
            for member in (self._members_by_id[id_key] if id_key else [])
            if member.id not in self._claimed_ids
            and (member.class_name == entry.class_name or len(member.student_id) >= MIN_DISTINCTIVE_ID_LENGTH)
        ]
        if len(certain := [member for member in holders if member in namesakes]) == 1 and self._trusts_class:
            return certain[0], []
        candidates = [
            member
            for member in dict.fromkeys(holders + namesakes)
            if member in certain
            or not (member.student_id and (member.name.casefold(), _get_id_key(member.student_id)) in self._listed_ids)
            or _get_id_key(member.student_id) == id_key
            if member in holders
            or not (id_key and member.student_id)
            or _get_id_key(member.student_id) == id_key
            or (member.class_name == entry.class_name and len(member.student_id) < MIN_DISTINCTIVE_ID_LENGTH)
        ]
        classmates = [
            member
            for member in candidates
            if member.class_name == entry.class_name != "" and member in namesakes and not member.is_archived
        ]
        if (
            self._trusts_class
            and len(classmates) == 1 == self._entry_counts[name_key, entry.class_name]
            and not holders
        ):
            return classmates[0], []
        return None, candidates

    def _choose_name(self, entry: RosterEntry) -> str:
        """Return the name of `entry`, with a suffix if no student number tells it from a namesake."""
        id_keys = set(map(_get_id_key, self._used_names[entry.name.casefold()].values()))
        if not id_keys or (entry.student_id and not id_keys & {"", _get_id_key(entry.student_id)}):
            return entry.name
        names = (f"{entry.name[: MAX_NAME_LENGTH - 7]} ({number})" for number in count(2))
        return next(name for name in names if not self._used_names[name.casefold()])
