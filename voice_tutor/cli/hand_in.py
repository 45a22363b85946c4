"""Defines the `hand-in` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voice_tutor.cli import options
from voice_tutor.errors import UserError


def export_lesson_file(
    output_path: Annotated[
        Path | None, Argument(metavar="file", help="Ending in .lesson. Without it, the lessons are listed.")
    ] = None,
    lesson_id: Annotated[
        int | None,
        Option("--lesson", min=1, max=2**62, metavar="N", help="Its number in the list. Default: the latest."),
    ] = None,
    student_id: Annotated[str, Option(metavar="ID", help="Your student number, if you have one.")] = "",
    learner: options.Learner = None,
) -> None:
    """Save one lesson as a file for your teacher."""
    from datetime import datetime

    from voice_tutor.reports.service import open_record_service

    if not output_path and (lesson_id or student_id):
        raise UserError("Give the file to write, such as homework.lesson.")
    with open_record_service() as service:
        selected_learner = service.find_learner(learner)
        descriptions = {
            lesson["id"]: f"{datetime.fromtimestamp(lesson['updated']):%Y-%m-%d %H:%M}  {lesson['scene']}"
            + ("" if lesson["completed"] else " (unfinished)")
            for lesson in service.list_exportable_lessons(selected_learner)
        }
        if not descriptions:
            raise UserError(
                f"{selected_learner.name} has no scene or conversation to hand in. Practise first, or give --learner."
            )
        if not output_path:
            print(*(f"{number:>4}  {description}" for number, description in descriptions.items()), sep="\n")
            print("Save one with `voice-tutor hand-in homework.lesson --lesson N`.")
            return
        lesson_id = lesson_id or next(iter(descriptions))
        service.write_lesson_file(output_path, selected_learner, lesson_id, student_id)
    print(f"Wrote {output_path} for {selected_learner.name}: {descriptions.get(lesson_id, f'lesson {lesson_id}')}")
