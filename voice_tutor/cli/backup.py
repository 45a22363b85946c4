"""Defines the `backup` and `restore` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from voice_tutor.cli import options


def create_backup(archive_path: Annotated[Path, Argument(metavar="file", help="The ZIP archive to write.")]) -> None:
    """Write all records, recordings, scenes, translations and settings to one archive."""
    from voice_tutor.config import get_data_directory
    from voice_tutor.reports.output_files import replace_atomically
    from voice_tutor.storage.backup import write_backup

    with replace_atomically(archive_path) as temporary_path, temporary_path.open("wb") as output:
        write_backup(get_data_directory(), output)
    print(f"Wrote {archive_path}.")


def restore_from_backup(
    archive_path: Annotated[Path, Argument(metavar="file", help="An archive from `backup` or the teacher's page.")],
    yes: options.Yes = False,
) -> None:
    """Replace the records with a backup's. The replaced ones are kept."""
    from voice_tutor.config import get_data_directory
    from voice_tutor.storage.backup import check_backup, has_records, restore_backup

    data_directory = get_data_directory()
    check_backup(archive_path)
    if has_records(data_directory) and not yes:
        question = f"Replace the records in {data_directory}? A copy of them is kept."
        options.require_confirmation(question, "Nothing was restored.")
    previous_data_path = restore_backup(data_directory, archive_path)
    print(f"Restored {archive_path} into {data_directory}.")
    if previous_data_path:
        print(f"What it replaced is in {previous_data_path}.")
