"""Defines the `scenes` command group."""

import json
import sys
from itertools import groupby
from typing import Annotated

import typer

from voice_tutor.cli import options

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def list_scenes(context: typer.Context, as_json: options.Json = False) -> None:
    """List the scenes, or write and check your own."""
    if context.invoked_subcommand:
        return
    from voice_tutor.config import get_data_directory
    from voice_tutor.content.scene_catalog import SceneCatalog
    from voice_tutor.domain.scene import humanize_id
    from voice_tutor.domain.scene_outline import get_course_position

    loaded_scenes, errors = SceneCatalog(get_data_directory() / "scenes").load_all_scenes()
    for error in errors:
        print(error, file=sys.stderr)
    if as_json:
        entries = [
            {
                "id": scene.id,
                "title": scene.title.en,
                "title_zh": scene.title.native,
                "role": scene.role,
                "steps": len(scene.steps),
                "targets": [target.say for target in scene.targets],
                "track": scene.track,
                "level": scene.level,
                "can_do": [goal.goal.en for goal in scene.can_do],
            }
            for scene in loaded_scenes
        ]
        print(json.dumps(entries))
        return
    for track, scenes in groupby(sorted(loaded_scenes, key=get_course_position), key=lambda scene: scene.track):
        print(humanize_id(track or "other scenes").capitalize())
        for scene in scenes:
            print(f"  {scene.id:<18} {scene.level or '':<2}  {scene.title.en}  {scene.title.native}")
            if scene.targets:
                print(f"{'':<25}{'  '.join(target.say for target in scene.targets)}")


@app.command("new")
def create_scene(
    name: Annotated[list[str] | None, typer.Argument(help="Such as bank, or post office.")] = None,
    about: Annotated[str | None, typer.Option(metavar="TEXT", help="Have the language model draft it.")] = None,
) -> None:
    """Write a scene to start from into your scenes folder."""
    from voice_tutor.cli.scene_runner import create_scene_file

    raise typer.Exit(0 if create_scene_file(" ".join(name) if name else None, about) else 1)


@app.command("check")
def lint_scenes(
    names: Annotated[list[str] | None, typer.Argument(help="Scenes or files. Left out, all of your own.")] = None,
) -> None:
    """Name each mistake in a scene, with its line and its fix."""
    from voice_tutor.cli.scene_runner import check_scenes

    raise typer.Exit(0 if check_scenes(names or []) else 1)


@app.command("keep")
def keep_scene(
    scene: Annotated[str | None, typer.Argument(help="Left out, the latest one.")] = None,
    learner: options.Learner = None,
) -> None:
    """Keep a scene from `practice --about`, for that learner only."""
    from voice_tutor.config import get_database_path
    from voice_tutor.reports.service import open_record_service

    with open_record_service(create=get_database_path().exists()) as service:
        kept_ids = service.keep_drafted_scene(service.find_learner(learner), scene)
    print(f"Kept: {', '.join(kept_ids)}. Name one to `voice-tutor practice`, or choose it by voice.")


@app.command("drop")
def drop_scene(scene: str, learner: options.Learner = None) -> None:
    """Delete a scene from `practice --about`. The records of its lessons stay."""
    from voice_tutor.config import get_database_path
    from voice_tutor.reports.service import open_record_service

    with open_record_service(create=get_database_path().exists()) as service:
        service.delete_drafted_scene(service.find_learner(learner), scene)
    print(f"Deleted {scene}.")
