"""Defines the `traces` command."""

import json
from datetime import datetime
from typing import Annotated, Any

from typer import Option

from voice_tutor.cli import options


def show_traces(
    learner: options.Learner = None,
    last: Annotated[int, Option(min=1, max=10**6, metavar="N", help="How many calls.")] = 10,
    as_json: options.Json = False,
) -> None:
    """Show the latest calls to the language model."""
    from voice_tutor.reports.service import open_record_service

    with open_record_service() as service:
        calls = service.list_traces(service.find_learner(learner), last)
    if as_json:
        print(json.dumps(calls))
    else:
        print("\n\n".join(map(_format_trace, calls)) or "No call to a language model is on record.")


def _format_trace(call: dict[str, Any]) -> str:
    tokens = f"{'about ' * call['estimated']}{call['tokens_in']} + {call['tokens_out']} tokens"
    status = ", ".join(filter(None, [call["outcome"], call["ruling"]]))
    rows = [(message["role"], message["content"]) for message in call["messages"]]
    rows += [("call", "{name}({arguments}) -> {result}".format(**tool_call)) for tool_call in call["tool_calls"]]
    lines = [
        f"{datetime.fromtimestamp(call['at']):%Y-%m-%d %H:%M:%S}  {call['model']}, prompt"
        f" {call['prompt_version']}, {call['purpose']}: {call['seconds']} s, {tokens}: {status}",
        *(f"  {role}: {content}" for role, content in [*rows, ("reply", call["reply"])]),
    ]
    # Replace control characters, so that LLM output cannot inject terminal escape sequences.
    return "\n".join("".join(character if character.isprintable() else " " for character in line) for line in lines)
