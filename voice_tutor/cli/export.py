"""Defines the `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voice_tutor.cli import options
from voice_tutor.errors import UserError


def export_records(
    output_path: Annotated[
        Path, Argument(metavar="file", help="Ending in .csv for Excel, .json for programs, or .txt for Anki.")
    ],
    learner: options.Learner = None,
    include_all_learners: Annotated[bool, Option("--all", help="Every learner's records.")] = False,
) -> None:
    """Write a learner's records to a file."""
    from voice_tutor.reports.service import open_record_service

    if include_all_learners and learner is not None:
        raise UserError("--all and --learner both say whose records to write. Give only one.")
    with open_record_service() as service:
        selected_learners = service.list_learners() if include_all_learners else [service.find_learner(learner)]
        service.write_export(output_path, selected_learners)
    print(f"Wrote {output_path}.")
