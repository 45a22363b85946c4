"""Validates one learner's fields, as read from a class list or typed into a form."""

import re
from dataclasses import dataclass
from decimal import Decimal

from voice_tutor.errors import UserError
from voice_tutor.roster.sheets import clean_cell
from voice_tutor.storage.classes import normalize_class_name
from voice_tutor.storage.learners import normalize_name

MOJIBAKE_PATTERN = re.compile(r"[a-z][\u3400-\u9fff][a-z]|\?|\ufffd|[\x80-\xff]{4}|[\xa1-\xb6\xb8-\xbf]")


@dataclass(frozen=True)
class RosterEntry:
    name: str
    class_name: str = ""
    student_id: str = ""
    pin: str = ""


def create_entry(name: str, class_name: str = "", student_id: str = "", pin: str = "") -> RosterEntry:
    class_name, student_id, pin = clean_cell(class_name), _parse_number(student_id), _parse_number(pin)
    if MOJIBAKE_PATTERN.search(name) or "\ufffd" in class_name:
        raise UserError("Some characters are lost. Choose another encoding, or save the list as .xlsx.")
    if pin and not re.fullmatch("[0-9]{4,12}", pin):
        raise UserError("A PIN needs 4 to 12 digits. Excel drops leading zeros unless the column is text.")
    if student_id and not re.fullmatch(r"[\w./-]{1,30}", student_id):
        raise UserError("A student number may have up to 30 letters, digits and hyphens.")
    return RosterEntry(normalize_name(name), class_name and normalize_class_name(class_name), student_id, pin)


def _parse_number(text: str) -> str:
    """Undo a spreadsheet's number formatting. Raise `UserError` if it has dropped digits."""
    text = clean_cell(text).removeprefix("#")
    if match := re.fullmatch(r"(?ai)\d[.,]?(\d*)E\+(\d\d?)", text):
        if len(match[1]) < int(match[2]):
            raise UserError(
                f"{text} is a number that Excel has shortened. Use the original workbook, or format the column as text."
            )
        return str(int(Decimal(text.replace(",", "."))))
    if match := re.fullmatch(r"(\d+|\d{1,3}(?:[., '’]\d{3})+)(?:[.,]00?)?", text):
        return re.sub(r"\D", "", match[1])
    return "" if re.fullmatch(r"(?i)\W*|n/?a|none|null|tb[acd]|暂?无|待定", text) else text.replace(" ", "")
