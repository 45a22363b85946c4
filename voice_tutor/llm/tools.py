"""Read-only LLM tools that ground replies in scene facts, prices, dates and past errors."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Annotated, Any, get_args

import parsedatetime
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from voice_tutor.dialogue import scene_facts
from voice_tutor.dialogue.state import DialogueState, get_template_values
from voice_tutor.dialogue.world import find_refusal
from voice_tutor.domain.grammar_errors import ErrorType, SentenceCorrection
from voice_tutor.domain.scene import Scene

MAX_RESULT_CHARACTERS = 600
ShortText = Annotated[str, Field(max_length=200)]


def _normalize_error_type(name: object) -> object:
    """Convert a label such as "Verb forms" to an `ErrorType` value such as "verb_form"."""
    return "_".join(name.lower().split()).removesuffix("s") if isinstance(name, str) else name


# parsedatetime skips unknown words and still reports success, so these phrases are rewritten.
DATE_PHRASE_REWRITES = {
    r"(the )?day after tomorrow": "in 2 days",
    r"(the )?day before yesterday": "2 days ago",
    r"\b(?:last|past) (\w+ (?:day|week|month)s)\b": r"\1 ago",
    r"(?<=\d)t\d\d:.*|(?<=\d)(st|nd|rd|th) of\b": "",
}


# Subclass docstrings are sent to the LLM as the tool descriptions.
class ToolArguments(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)


class SceneFactsArguments(ToolArguments):
    """Look up the menu, the hotel, the route or anything else about this place."""

    about: ShortText = ""


class PriceArguments(ToolArguments):
    """The price of something, and whether it is on offer."""

    item: ShortText
    quantity: Annotated[int, Field(ge=1, le=99)] = 1


class BookingArguments(ToolArguments):
    """What has been booked, ordered or agreed so far."""


class CalendarArguments(ToolArguments):
    """The date of a day such as "tomorrow" or "next Friday", or of some days after it."""

    day: ShortText = "today"
    plus_days: Annotated[int, Field(ge=0, le=366)] = 0


class PastErrorsArguments(ToolArguments):
    """The learner's latest grammar errors, of one type or any, since a day such as "last week"."""

    type: Annotated[str, BeforeValidator(_normalize_error_type)] = ""
    since: ShortText = "30 days ago"


TOOLS: dict[str, type[ToolArguments]] = {
    "scene_facts": SceneFactsArguments,
    "price": PriceArguments,
    "booking": BookingArguments,
    "calendar": CalendarArguments,
    "past_errors": PastErrorsArguments,
}


def _build_tool_definition(name: str, arguments_model: type[ToolArguments]) -> dict[str, Any]:
    schema = arguments_model.model_json_schema()
    properties = {key: {"type": property_schema["type"]} for key, property_schema in schema["properties"].items()}
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    function = {"name": name, "description": schema["description"], "parameters": parameters}
    return {"type": "function", "function": function}


TOOL_DEFINITIONS = [_build_tool_definition(name, arguments) for name, arguments in TOOLS.items()]


class ToolError(Exception):
    """A failed tool call, whose message is returned to the LLM as the tool result."""


@dataclass
class ToolExecutor:
    """Executes the tool calls of one turn."""

    scene: Scene
    state: DialogueState
    timestamp: float
    search_facts: Callable[[str], Awaitable[list[str]]]  # query -> relevant facts
    get_past_corrections: Callable[[str, float], list[SentenceCorrection]]  # (type or "", since)
    retrieved_facts: list[str] = field(default_factory=list)  # grounding for the reply
    _previous_calls: list[ToolArguments] = field(default_factory=list)
    has_repeated_call: bool = False

    async def call_tool(self, name: str, arguments_json: str, timeout_s: float) -> str:
        try:
            if name not in TOOLS:
                raise ToolError(f"there is no such tool. Use one of: {', '.join(TOOLS)}")
            arguments = TOOLS[name].model_validate_json(arguments_json.strip() or "{}")
            if arguments in self._previous_calls:
                self.has_repeated_call = True
                raise ToolError("you have asked that already. Answer the learner now")
            self._previous_calls.append(arguments)
            async with asyncio.timeout(timeout_s):
                result = (await self._dispatch_call(arguments))[:MAX_RESULT_CHARACTERS]
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or "arguments"
            return f"Error: {location}: {first_error['msg']}."
        except ToolError as error:
            return f"Error: {error}."
        except TimeoutError:
            return "Error: that took too long."
        if not isinstance(arguments, PastErrorsArguments):  # learner text is not grounding
            self.retrieved_facts.append(result)
        return result

    async def _dispatch_call(self, arguments: ToolArguments) -> str:
        match arguments:
            case SceneFactsArguments() if arguments.about:
                return await self._look_up_facts(arguments.about)
            case PriceArguments():
                return self._look_up_price(arguments) or await self._look_up_facts(f"the price of {arguments.item}")
            case CalendarArguments():
                day = self._parse_date(arguments.day, prefer_future=True) + timedelta(arguments.plus_days)
                return f"{day:%A, %B} {day.day}, {day.year}."
            case PastErrorsArguments():
                return self._format_past_errors(arguments)
            case BookingArguments():
                return "; ".join(scene_facts.format_filled_slots(self.scene, self.state)) or "Nothing is agreed yet."
        return "\n".join(scene_facts.get_displayed_facts(self.scene, self.state))

    async def _look_up_facts(self, query: str) -> str:
        if matches := await self.search_facts(query):
            return "\n".join(matches)
        raise ToolError("the scene says nothing about that")

    def _look_up_price(self, arguments: PriceArguments) -> str:
        item, template_values = f" {arguments.item.lower()} ", get_template_values(self.scene, self.state)
        prices = self.scene.get_prices(self.state.seed)
        matches = [
            (len(word), key)
            for key in prices
            for word in self.scene.things[key].words
            if f" {word} " in item or f" {word}s " in item
        ]
        if not matches:
            return ""
        thing, unit_price = self.scene.things[key := max(matches)[1]], prices[key]
        if find_refusal(self.scene, thing.detail, thing.option, template_values):
            return "That is not on offer today."
        total_text = f" {arguments.quantity} of {thing.name}: ${unit_price * arguments.quantity:.2f}."
        return f"{thing.name.capitalize()}: ${unit_price:.2f}.{total_text * (arguments.quantity > 1)}"

    def _format_past_errors(self, arguments: PastErrorsArguments) -> str:
        if arguments.type not in ("", "any", "all", *get_args(ErrorType)):
            raise ToolError(f"the types are {', '.join(get_args(ErrorType))}")
        since = datetime.combine(self._parse_date(arguments.since, prefer_future=False), datetime.min.time())
        error_type = arguments.type if arguments.type in get_args(ErrorType) else ""
        corrections = self.get_past_corrections(error_type, since.timestamp())
        return (
            "\n".join(
                f'"{correction.learner_text}" should be "{correction.corrected_text}"' for correction in corrections
            )
            or "None."
        )

    def _parse_date(self, text: str, prefer_future: bool) -> date:
        """Parse `text`. A bare weekday is the next one if `prefer_future`, else the last one."""
        constants = parsedatetime.Constants("en_US", usePyICU=False)
        constants.DOWParseStyle, constants.YearParseStyle = (1, 1) if prefer_future else (-1, 0)
        calendar = parsedatetime.Calendar(constants, parsedatetime.VERSION_CONTEXT_STYLE)
        text = text.lower()
        for pattern, replacement in DATE_PHRASE_REWRITES.items():
            text = re.sub(pattern, replacement, text)
        now = datetime.fromtimestamp(self.timestamp)
        try:
            day, parse_context = calendar.parseDT(text, now)
        except ValueError, OverflowError:
            parse_context = None
        upper_bound = datetime(2200, 1, 1) if prefer_future else now + timedelta(days=1)
        if not (parse_context and parse_context.hasDateOrTime and datetime(2000, 1, 1) <= day < upper_bound):
            raise ToolError('give a day such as "tomorrow", "3 days ago" or "2027-05-20"')
        return date(day.year, day.month, day.day)
