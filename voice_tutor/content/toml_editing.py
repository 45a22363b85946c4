"""Writes changed data into TOML text, preserving the comments and formatting of everything else."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Comment, InlineTable, Null, Table, Whitespace

from voice_tutor.content.toml_files import parse_toml, repair_toml
from voice_tutor.errors import UserError

TABLE_ARRAY_KEYS = {"steps", "answers", "side_questions"}  # written with [[headers]] when they are added
MAX_INLINE_ARRAY_LENGTH = 100


def update_toml(text: str, data: dict[str, Any]) -> str:
    """Return `text` with the smallest edits that make it parse as `data`, or raise `UserError`."""
    if (old_data := parse_toml(text, "")) == data:
        return text
    with suppress(TOMLKitError, tomllib.TOMLDecodeError):
        document = tomlkit.parse(repair_toml(text).rstrip("\n") + "\n")
        _attach_comments_to_headers(document)
        _patch_table(document, old_data, data)
        if tomllib.loads(new_text := document.as_string()) == data:
            return new_text
    raise UserError("The form cannot make this change in this file. Make it under “File text”.")


def _iter_header_tables(container: Container) -> Iterator[Table]:
    for _, item in container.body:
        for table in item.body if isinstance(item, AoT) else [item] if isinstance(item, Table) else []:
            if isinstance(item, AoT) or not table.is_super_table():
                yield table
            yield from _iter_header_tables(table.value)


def _attach_comments_to_headers(document: Container) -> None:
    """Make the comment above a header move with its table. tomlkit assigns it to the previous table."""
    previous_body = document.body
    end_index = next((index for index, (_, item) in enumerate(previous_body) if isinstance(item, AoT | Table)), 0)
    for table in _iter_header_tables(document):
        for trivia_type in Comment, Whitespace:
            while end_index and isinstance(item := previous_body[end_index - 1][1], trivia_type):
                table.trivia.indent = item.as_string() + table.trivia.indent
                previous_body[end_index := end_index - 1] = None, Null()
        previous_body = table.value.body
        end_index = len(previous_body)


def _create_item(value: Any) -> Any:
    if isinstance(value, dict):
        (table := tomlkit.inline_table()).update({key: _create_item(child) for key, child in value.items()})
        return table
    if isinstance(value, list):
        (array := tomlkit.array()).extend(map(_create_item, value))
        return array.multiline(len(array.as_string()) > MAX_INLINE_ARRAY_LENGTH)
    return tomlkit.item(value)


def _create_table(data: dict[str, Any]) -> Table:
    _patch_table(table := tomlkit.table(), {}, data)
    table.trivia.indent = "\n"
    return table


def _patch_table(table: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if key in old and _patch_item(table[key], old[key], value):
            continue
        if key in TABLE_ARRAY_KEYS and value and isinstance(value, list) and not isinstance(table, InlineTable):
            table[key] = AoT(list(map(_create_table, value)), parsed=True)
        else:
            table[key] = item = _create_item(value)
            if key not in old and not isinstance(table, InlineTable):
                item.trivia.indent = ""  # tomlkit derives it from the header's prefix, which may be a comment


def _patch_item(item: Any, old: Any, new: Any) -> bool:
    """Edit `item` in place from `old` to `new`. Return False if it must be replaced instead."""
    if old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        _patch_table(item, old, new)
        return True
    if not (old and new and isinstance(old, list) and isinstance(new, list)):
        return False
    if isinstance(item, AoT) and not all(isinstance(value, dict) for value in new):
        return False
    _patch_array(item, old, new)
    return True


def _patch_array(array: Any, old: list[Any], new: list[Any]) -> None:
    is_table_array, old_items = isinstance(array, AoT), list(array)
    items = array.body if is_table_array else array
    is_permutation = sorted(map(repr, old)) == sorted(map(repr, new))
    if is_table_array and is_permutation:
        items[:] = [old_items[old.index(value)] for value in new]
        return
    opcodes = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False).get_opcodes()
    create_item = _create_table if is_table_array else _create_item
    for _, old_start, old_end, new_start, new_end in reversed(opcodes):
        paired_count = min(old_end - old_start, new_end - new_start)
        for index, value in enumerate(new[new_start:new_end], old_start):
            if index >= old_end:
                items.insert(index, create_item(value))
            elif not _patch_item(old_items[index], old[index], value):
                items[index] = create_item(value)
        for index in reversed(range(old_start + paired_count, old_end)):
            del items[index]
