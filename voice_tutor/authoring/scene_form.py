"""Maps a scene file's parsed data to the editor's fields, and applies their values and the editor's actions.

A section is one page of the form: "scene", "steps.N", "traps.N", "side_questions" or "file".
"""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal

from voice_tutor.content.encoding import strip_invisible
from voice_tutor.content.scene_normalization import ANSWER_KEYS
from voice_tutor.content.toml_editing import update_toml
from voice_tutor.content.toml_files import parse_toml
from voice_tutor.domain.scene import MAX_STEPS
from voice_tutor.errors import UserError

Table = dict[str, Any]
Row = tuple[str, str]  # English and Chinese
FormValues = Mapping[str, list[str]]


def clean_text(value: object) -> str:
    return " ".join(re.sub(r"[\0-\x1f\x7f]", " ", strip_invisible(str(value))).split())


def _convert_to_row(item: object) -> Row:
    if isinstance(item, dict):
        return clean_text(item.get("en", item.get("say", ""))), clean_text(item.get("zh", ""))
    return "" if item is False else clean_text(item), ""


@dataclass(frozen=True)
class FormField:
    key: str
    label: str
    kind: Literal["text", "lines", "bilingual", "bilingual_list", "choice", "flag"]
    hint: str = ""
    example: str = ""
    choices: dict[str, str] = field(default_factory=dict)  # labels by value
    is_advanced: bool = False

    def _get_key(self, table: Table) -> str:
        return "model" if self.key == "models" and "models" not in table else self.key

    def _list_items(self, table: Table) -> list[Any]:
        value = table.get(self._get_key(table), [])
        return value if isinstance(value, list) else [value]

    def read_rows(self, table: Table) -> list[Row]:
        return [row for row in map(_convert_to_row, self._list_items(table)) if any(row)]

    def write_rows(self, table: Table, rows: list[Row]) -> None:
        """Store `rows` in `table`. An unchanged row keeps its item, with the keys that the form does not show."""
        if rows == self.read_rows(table):
            return
        key, old_items = self._get_key(table), {_convert_to_row(item): item for item in self._list_items(table)}
        items = [old_items.get((en, zh), {"en": en, "zh": zh} if zh else en) for en, zh in rows]
        if self.kind in ("lines", "bilingual_list"):
            # An empty list is kept, because an inline first answer exists only while it has a key.
            table[key] = items[0] if len(items) == 1 and not isinstance(table.get(key), list) else items
        elif items:
            table[key] = self.kind == "flag" or items[0]
        else:
            del table[key]


_PLAYED_IN_TURN = "One wording on each line. The tutor varies them."
_TRACKS = {"travel": "Travel", "daily_life": "Daily life", "work": "Work"}
SCENE_FIELDS = [
    FormField("title", "Title", "bilingual", example="At the bank"),
    FormField("role", "The tutor's role", "text", example="Bank clerk"),
    FormField("setting", "Setting", "bilingual", "It is spoken at the start.", "You walk into a bank."),
    FormField("level", "Level", "choice", choices={level: level for level in ("A1", "A2", "B1")}),
    FormField("track", "Track", "choice", choices=_TRACKS),
    FormField("facts", "Facts on screen", "bilingual_list", "Such as a menu or a timetable.", "Fee: $5"),
    FormField("targets", "Expressions to practise", "lines", "One on each line.", "I'd like…"),
    FormField("goodbye", "The tutor's goodbye", "lines", _PLAYED_IN_TURN, "Have a nice day!"),
    FormField("names", "Other names by which a learner may ask for this scene", "lines", is_advanced=True),
    FormField("shortcut", "Said when a fluent learner jumps to the closing steps", "lines", is_advanced=True),
    FormField("trusted", "Right sentences that must never be corrected", "lines", is_advanced=True),
]
CAN_DO_FIELDS = [FormField("goal", "What the learner can do afterwards", "bilingual")]
TRAP_FIELDS = [
    FormField("ask", "The tutor says", "lines", _PLAYED_IN_TURN, "Good morning. How can I help you?"),
    FormField("goal", "The learner's task", "bilingual", "It is shown on screen.", "Ask to change some money."),
    FormField("meaning", "The tutor's line in easier English", "bilingual", is_advanced=True),
    FormField("off_topic", "Answers that must not pass", "lines", is_advanced=True),
]
STEP_FIELDS = [
    *TRAP_FIELDS,
    FormField("frame", "The start of an answer, for beginners", "text", example="I'd like…", is_advanced=True),
    FormField("learner_leads", "The learner must ask, so speak the task aloud", "flag", is_advanced=True),
    FormField("closing", "This is an open question at the end", "flag", is_advanced=True),
]
_EXAMPLES_HINT = "One on each line. Ten varied ones work best. They are never corrected, so they must be right."
ANSWER_FIELDS = [
    FormField("models", "Model answer", "bilingual_list", "A learner who is stuck hears it.", "I'd like some euros."),
    FormField("examples", "Other right answers", "lines", _EXAMPLES_HINT),
    FormField("reply", "The tutor replies", "lines", "It must suit all of these answers.", "Of course."),
    FormField("means", "A bare yes or no that counts as this answer", "choice", choices={"yes": "Yes", "no": "No"}),
]
LATER_ANSWER_FIELDS = [
    *ANSWER_FIELDS[1:],
    FormField("stay", "Stay on this step after the reply", "flag"),
    FormField("models", "Model answer", "bilingual_list", is_advanced=True),
]
SIDE_QUESTION_FIELDS = [
    FormField("examples", "The learner asks", "lines", "Several wordings, one on each line.", "Is there a fee?"),
    FormField("reply", "The tutor replies", "lines", _PLAYED_IN_TURN, "The fee is $5."),
]


@dataclass(frozen=True)
class FieldGroup:
    name: str  # its normalized key path, such as "steps.0.answers.1"
    title: str  # may have a {number} placeholder
    number: int
    table: Table
    fields: list[FormField]
    parent: Table | None = None  # holds the list from which `table` can be removed

    def get_field_name(self, form_field: FormField) -> str:
        return f"{self.name}.{form_field.key}".lstrip(".")


def list_tables(table: Table, key: str) -> list[Table]:
    """Return the array of tables at `key`, or an empty list if it is missing or has another type."""
    value = table.get(key)
    return value if isinstance(value, list) and all(isinstance(item, dict) for item in value) else []


def list_groups(data: Table, section: str) -> list[FieldGroup]:
    """Return the groups of fields in `section`, or an empty list if `data` has no such section."""

    def create_groups(key: str, title: str, fields: list[FormField]) -> list[FieldGroup]:
        tables = enumerate(list_tables(data, key))
        return [FieldGroup(f"{key}.{index}", title, index + 1, table, fields, data) for index, table in tables]

    if section == "scene":
        can_do_groups = create_groups("can_do", "Ability {number}", CAN_DO_FIELDS)
        return [FieldGroup("", "About the scene", 0, data, SCENE_FIELDS), *can_do_groups]
    if section == "side_questions":
        return create_groups(section, "Side question {number}", SIDE_QUESTION_FIELDS)
    step_groups = create_groups("steps", "Step {number}", STEP_FIELDS)
    step_groups += create_groups("traps", "Review question {number}", TRAP_FIELDS)
    if not (step_group := next((group for group in step_groups if group.name == section), None)):
        return []
    step, answers = step_group.table, list_tables(step_group.table, "answers")
    first_answer, *answers = [step, *answers] if not answers or {"model", *ANSWER_KEYS} & step.keys() else answers
    return [
        step_group,
        FieldGroup(f"{section}.answers.0", "The usual answer", 1, first_answer, ANSWER_FIELDS),
        *(
            FieldGroup(f"{section}.answers.{index}", "Kind of answer {number}", index + 1, *values, step)
            for index, values in enumerate(((answer, LATER_ANSWER_FIELDS) for answer in answers), 1)
        ),
    ]


def _create_step_id() -> str:
    return f"step_{secrets.token_hex(4)}"  # random, so that it never equals a removed step's id in a checkpoint


def write_values(data: Table, section: str, values: FormValues) -> None:
    """`values` maps a field's name to its English rows, and that name plus ".zh" to its Chinese rows."""
    for group in list_groups(data, section):
        for form_field in group.fields:
            if (texts := values.get(name := group.get_field_name(form_field))) is not None:
                texts = "\n".join(texts).splitlines() if form_field.kind == "lines" else texts
                pairs = zip_longest(map(clean_text, texts), map(clean_text, values.get(f"{name}.zh", [])), fillvalue="")
                form_field.write_rows(group.table, [row for row in pairs if any(row)])


def apply_values(text: str, section: str, values: FormValues) -> str:
    """Return the scene file `text` with the `values` of `section`, and with an explicit id in every step."""
    write_values(data := parse_toml(text, ""), section, values)
    for key in "steps", "traps":
        explicit_ids = [step.get("id") for step in list_tables(data, key)]
        for number, step in enumerate(list_tables(data, key), 1):
            positional_id = f"{key[:-1]}_{number}"
            step.setdefault("id", _create_step_id() if positional_id in explicit_ids else positional_id)
    return update_toml(text, data)


def apply_action(text: str, section: str, action: str) -> tuple[str, str]:
    """Add, move or remove a part of the scene file `text`. Return the new text and the section to show."""
    data = parse_toml(text, "")
    groups, steps = list_groups(data, section), list_tables(data, "steps")
    step_index = groups[0].number - 1 if groups and section.startswith("steps.") else None
    removable_groups = {f"remove:{group.name}": group for group in groups if group.parent}
    if action == "add_step":
        if len(steps) >= MAX_STEPS:
            raise UserError(f"a scene may have up to {MAX_STEPS} steps. Split it into several.")
        closing_indexes = (index for index, step in enumerate(steps) if step.get("closing") and index)
        index = next(closing_indexes, len(steps)) if step_index is None else step_index + 1
        _insert_table(data, "steps", {"id": _create_step_id(), "ask": [], "model": []}, index)
        section = f"steps.{index}"
    elif action == "add_side_question":
        _insert_table(data, section := "side_questions", {"examples": [], "reply": []})
    elif action == "add_answer" and "." in section and groups:
        _insert_table(groups[0].table, "answers", {"examples": [], "reply": []})
    elif action in ("move_up", "move_down") and step_index is not None:
        index = max(0, min(step_index + (1 if action == "move_down" else -1), len(steps) - 1))
        steps.insert(index, steps.pop(step_index))
        section = f"steps.{index}"
    elif group := removable_groups.get(action):
        _remove_group(data, group)
        section = "scene" if group.name == section else section
    else:
        raise UserError("Something that this needs is missing or wrong.")
    return update_toml(text, data), section


def _insert_table(parent: Table, key: str, table: Table, index: int | None = None) -> None:
    if parent.get(key, []) != (tables := list_tables(parent, key)):
        raise UserError("The form cannot make this change in this file. Make it under “File text”.")
    tables.insert(len(tables) if index is None else index, table)
    parent[key] = tables


def _retain_tables(parent: Table, key: str, tables: list[Table]) -> None:
    if tables:
        parent[key] = tables
    elif list_tables(parent, key):
        del parent[key]


def _remove_group(data: Table, group: FieldGroup) -> None:
    parent, key = group.parent or data, group.name.split(".")[-2]
    _retain_tables(parent, key, [table for table in parent[key] if table is not group.table])
    if key == "steps":  # an ability refers to its steps by id
        for ability in (abilities := list_tables(data, "can_do")):
            if isinstance(step_ids := ability.get("steps"), list):
                ability["steps"] = [step_id for step_id in step_ids if step_id != group.table.get("id")]
        _retain_tables(data, "can_do", [ability for ability in abilities if ability.get("steps") != []])
