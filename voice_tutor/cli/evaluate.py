"""Defines the `eval` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from voice_tutor.cli import options


def run_eval(
    as_json: options.Json = False,
    only: Annotated[str | None, Option(metavar="NAME", help="One persona, one scene, or a case: silent/2.")] = None,
    spoken: Annotated[bool, Option("--spoken", help="Answer in a synthetic voice. Slow.")] = False,
    local: Annotated[bool, Option("--local", help="Leave out any language model.")] = False,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the whole run.")] = None,
    compare: Annotated[Path | None, Option(metavar="FILE", help="Against a saved run.")] = None,
    sample: Annotated[int | None, Option(min=1, max=1000, metavar="N", help="Instead, print stored lessons.")] = None,
    learner: Annotated[str | None, Option(metavar="NAME", help="Whose to sample.")] = None,
) -> None:
    """Run the regression conversations, and mark the teaching."""
    from voice_tutor.cli import evaluation_runner
    from voice_tutor.errors import UserError

    if sample and (only or spoken or save or compare):
        raise UserError("--sample only prints stored lessons. Give it with --learner or --json alone.")
    if learner and not sample:
        raise UserError("--learner chooses whose lessons to sample. Give --sample N too.")
    if sample:
        evaluation_runner.print_lesson_sample(sample, learner, as_json)
    else:
        evaluation_runner.run_evaluation(only, spoken, local, save, compare, as_json)
