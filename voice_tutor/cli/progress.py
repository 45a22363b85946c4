"""Defines the `progress` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from voice_tutor.cli import options


def show_progress(
    learner: options.Learner = None,
    as_json: options.Json = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a page with charts and dialogues.")] = None,
    lessons: Annotated[int, Option(min=0, max=10**6, metavar="N", help="How many dialogues the page has.")] = 50,
) -> None:
    """Show a learner's errors, scenes, fluency and pronunciation."""
    from voice_tutor.reports.service import open_record_service

    with open_record_service() as service:
        selected_learner = service.find_learner(learner)
        progress_data = service.get_progress(selected_learner)
        if html:
            service.write_progress_page(html, selected_learner, progress_data, lessons)
        elif not selected_learner.id and service.list_learners():
            print("There is no default learner. Give --learner NAME.", file=sys.stderr)
    if as_json:
        print(json.dumps(progress_data))
    elif html:
        print(f"Open {html} in a browser.")
    else:
        service.print_progress(selected_learner, progress_data)
