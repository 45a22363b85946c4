"""Defines the `facts` command."""

import json
from typing import Annotated

from typer import Option

from voice_tutor.cli import options
from voice_tutor.errors import UserError


def manage_facts(
    learner: options.Learner = None,
    delete: Annotated[list[int] | None, Option(metavar="NUMBER", help="Delete this fact. May be repeated.")] = None,
    delete_all: Annotated[bool, Option("--delete-all", help="Delete every fact.")] = False,
    as_json: options.Json = False,
) -> None:
    """List or delete what a language model remembers about a learner."""
    from voice_tutor.config import get_database_path
    from voice_tutor.reports.service import open_record_service

    with open_record_service(create=bool(delete or delete_all) and get_database_path().exists()) as service:
        selected_learner = service.find_learner(learner)
        known_ids = [fact["id"] for fact in service.list_facts(selected_learner)]
        if unknown_ids := [fact_id for fact_id in delete or [] if fact_id not in known_ids]:
            raise UserError(f"{selected_learner.name} has no fact number {unknown_ids[0]}, so nothing was deleted.")
        if fact_ids := known_ids if delete_all else delete:
            service.delete_facts(selected_learner, fact_ids)
        facts = service.list_facts(selected_learner)
    lines = [f"{fact['id']:4}  {fact['day']}  {fact['text']}" for fact in facts]
    print(json.dumps(facts) if as_json else "\n".join(lines) or f"Nothing is remembered about {selected_learner.name}.")
