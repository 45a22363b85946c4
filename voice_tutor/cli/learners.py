"""Defines the `learners` and `forget` commands."""

import json
import sys
from typing import Annotated

from typer import Argument, Option

from voice_tutor.cli import options


def manage_learners(
    name: Annotated[str | None, Argument(help="Whom to add or change.")] = None,
    level: Annotated[str | None, Option(metavar="A1|A2|B1", help="Set the CEFR level. Later scores adjust it.")] = None,
    language: Annotated[str | None, Option(metavar="CODE", help="Set the help language: zh; en for none.")] = None,
    speed: Annotated[float | None, Option(help="Set the tutor's speech rate: 0.55 to 1.25.")] = None,
    patience: Annotated[float | None, Option(help="Set the answer timeouts' multiplier: 0.5 to 4.")] = None,
    corrections: Annotated[str | None, Option(metavar="all|normal|end", help="Set the amount of correction.")] = None,
    recordings: Annotated[bool | None, Option(help="Set whether this learner's voice is kept.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the learners, or add or change one, who becomes the default."""
    from voice_tutor.reports.service import open_record_service

    normalized_options = {"level": level and level.upper(), "language": language and language.lower()}
    normalized_options["corrections"] = corrections and corrections.lower()
    changes = {
        field_name: field_value
        for field_name, field_value in (
            normalized_options | {"speed": speed, "patience": patience, "recordings": recordings}
        ).items()
        if field_value is not None
    }
    with open_record_service(create=bool(changes) or name is not None) as service:
        if name is not None and (similar_name := service.find_similar_name(name)):
            print(f"'{name}' is a new learner. Did you mean '{similar_name}'?", file=sys.stderr)
        if changes or name is not None:
            service.update_profile(name, changes)
        all_learners, default_learner = service.list_learners(), service.find_learner(None)
    if as_json:
        print(json.dumps([{"name": learner.name, **learner.profile.model_dump()} for learner in all_learners]))
        return
    for learner in all_learners:
        profile_text = ", ".join(f"{key} {value}" for key, value in learner.profile)
        label = f"{learner.name} {learner.student_id}".strip()
        print(f"{label}{' (default)' * (learner == default_learner)}: {profile_text}")
    if not all_learners:
        print("There are no learners yet. Add one with `voice-tutor learners NAME`.")


def delete_learner(
    learner: Annotated[str, Option(metavar="NAME", help="Whom to forget.")], yes: options.Yes = False
) -> None:
    """Delete a learner with all of their lessons, errors and recordings."""
    from voice_tutor.config import get_database_path
    from voice_tutor.reports.service import open_record_service

    with open_record_service(create=get_database_path().exists()) as service:
        target_learner = service.find_erasable_learner(learner)
        if not yes:
            question = f"Delete everything about {target_learner.name}? It cannot be undone."
            options.require_confirmation(question, "Nothing was deleted.")
        is_wal_purged = service.erase_learner(target_learner)
    print(f"Forgot {target_learner.name}.")
    if not is_wal_purged:
        print("Another program is reading the database. The last traces go when it closes.")
