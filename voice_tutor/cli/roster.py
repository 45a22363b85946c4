"""Defines the `roster` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voice_tutor.cli import options
from voice_tutor.errors import UserError

MAX_LISTED_PROBLEMS = 10


def import_roster(
    file: Annotated[Path, Argument(help="An Excel or CSV file.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the result and store nothing.")] = False,
    same_person: Annotated[bool, Option("--same-person", help="Take a known name to be that learner.")] = False,
    encoding: Annotated[str, Option(metavar="NAME", help="The encoding of a CSV file. Default: detected.")] = "",
    as_json: options.Json = False,
) -> None:
    """Import a class list, and print each new learner's PIN."""
    from voice_tutor.config import get_database_path
    from voice_tutor.roster import matching, pins
    from voice_tutor.roster.parser import parse_class_list
    from voice_tutor.roster.sheets import MAX_FILE_BYTES
    from voice_tutor.storage import enrollment
    from voice_tutor.storage.connection import open_database, open_for_reading

    overrides = {"encoding": encoding.lower(), matching.SAME_PERSON_KEY: str(int(same_person))}
    with file.open("rb") as stream:
        class_list = parse_class_list(stream.read(MAX_FILE_BYTES + 1), overrides)
    path = get_database_path()
    with open_for_reading(path) if path.exists() else open_database(None) as db:
        plan = matching.plan_import(db, class_list, overrides)
    if plan.problems:
        hint = "Nothing was imported. Correct the file, or decide in the preview on the teacher's page."
        if any(match.candidates for match in plan.matches.values()):
            hint += " --same-person takes a known name to be that learner."
        raise UserError("\n".join([*(problem.message for problem in plan.problems[:MAX_LISTED_PROBLEMS]), hint]))
    for remark in class_list.list_remarks():
        print(remark, file=sys.stderr)
    matches = plan.accepted_matches
    prepared_pins: list[tuple[str, str | None]] = [("", None)] * len(matches)
    if not dry_run:
        for index, match in enumerate(matches):
            if match.entry.pin or not as_json:  # the JSON has no field for a generated PIN
                prepared_pins[index] = pins.prepare_pin(
                    match.entry.pin, match.member.pin_hash if match.member else None
                )
        with open_database(path) as db, db.atomic():
            if matching.plan_import(db, class_list, overrides).version != plan.version:
                raise UserError("Nothing was imported, because the learners changed meanwhile. Check the list again.")
            pin_hashes = (pin_hash for _, pin_hash in prepared_pins)
            enrollment.enroll_learners(db, list(map(matching.create_enrollment, matches, pin_hashes, strict=True)))
    if as_json:
        entries = [
            row.entry for _, row in class_list.iter_rows() if row.entry and plan.matches[row.key].status != "repeated"
        ]
        records = [
            {"name": one.name, "class": one.class_name or None, "student_id": one.student_id or None} for one in entries
        ]
        print(json.dumps(records, ensure_ascii=False))
        if not dry_run and any(not match.entry.pin and not match.member for match in matches):
            print("--json generates no PINs. Import again without it, or issue the class's slips.", file=sys.stderr)
        return
    for match, (pin, _) in zip(matches, prepared_pins, strict=True):
        print(
            match.entry.name,
            match.entry.class_name,
            match.entry.student_id,
            match.status,
            pin and f"PIN {pin}",
            sep="\t",
        )
    count_text = f"{len(matches):,} learner{'s' * (len(matches) != 1)}"
    print(f"{count_text} in the list. Nothing was stored." if dry_run else f"Imported {count_text}.")
