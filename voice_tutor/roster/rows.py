"""Decides which rows of a table are learners, by comparing each row with the others.

A row is left out if it is a label, or if it both breaks the table's pattern and consists of ordinary words.
If it only breaks the pattern, the teacher is asked.
"""

import re
from collections import Counter

from voice_tutor.content.dictionary import is_glossary_word
from voice_tutor.roster.columns import OTHER_PERSON_PATTERN, is_class_name, is_class_title, score_heading, score_name

# A whole cell that labels a total or a note, with its value if it has one.
LABEL_PATTERN = re.compile(
    r"(?i)((grand |sub|class )?totals?|(class |overall )?(average|mean|median)( score)?"
    r"|count|present|absent|notes?|remarks?|date"
    r"|points possible|student, test|test student|(total )?(number of |no\. of )?(students|learners))( ?:.*|\W*\d.*)?"
    r"|.{1,30}:.*|\d+ (students|learners)"
    r"|([合总總小共] ?[计計]|平均|最[高低]分|备 ?注|说明|日期|以下空白|.{0,4}人[数數]|..率$|第.{1,2}小?组$).*"
    r"|.{0,3}\d+ ?[人名].*"
)
_STATUS_HEADING_PATTERN = re.compile(r"(?i)role|status|角色|身份$|状态|备注")
_NON_LEARNER_STATUS_PATTERN = re.compile(
    r"(?i)teacher|instructor|withdrawn|dropped|[老教]师|助教|已?(退[学课]|休学|转出)"
)


def _get_cell_kind(cell: str) -> str:
    return "number" if re.fullmatch(r"[\d.]+", cell) else "text" if cell else ""


def _has_ordinary_words(text: str) -> bool:
    words = re.findall(r"\w+", text.lower())
    return sum(is_glossary_word(word) or is_glossary_word(word.removesuffix("s")) for word in words) >= len(words) / 2


def classify_rows(
    rows: list[list[str]], names: list[str], records: list[dict[str, str]], headings: list[str]
) -> list[bool | None]:
    """Return for each row whether it is a learner, or None if that is unclear."""
    named_rows = [row for row, name in zip(rows, names, strict=True) if name and not LABEL_PATTERN.fullmatch(name)]
    scores = [score_name(name) for name in names if name and not LABEL_PATTERN.fullmatch(name)]
    has_full_names = any(  # in the whole table, or in its first half, which has no footers
        sample.count(1) >= max(len(sample) / 2, 2) for sample in (scores, scores[: (len(scores) + 1) // 2])
    )
    has_odd_names = scores.count(0) > 0.8 * len(scores) and any(headings)  # such as "Learner 12"
    typical_rows = [row for row, name in zip(rows, names, strict=True) if score_name(name) == 1 and has_full_names]
    typical_rows = (typical_rows or named_rows)[: max(2, len(named_rows) // 2)]  # footers come last
    usual_kinds = {
        index: kind
        for index, column in enumerate(zip(*typical_rows, strict=True))
        for kind, count in Counter(map(_get_cell_kind, column)).items()
        if kind and count >= 0.9 * len(column)
    }
    status_indices = [index for index, heading in enumerate(headings) if _STATUS_HEADING_PATTERN.search(heading)]
    name_indices = [index for index, heading in enumerate(headings) if "name" in score_heading(heading)]
    verdicts: list[bool | None] = []
    is_after_break = has_learners = False
    for row, name, record in zip(rows, names, records, strict=True):
        cells, score = list(filter(None, row)), score_name(name)
        has_number = bool(re.fullmatch(r"[\w./+-]*\d[\w./+-]*", record.get("student_id", "")))
        is_alone = len(cells) == 1
        is_irregular = any(_get_cell_kind(row[index]) != kind for index, kind in usual_kinds.items())
        is_weak_name = score < 1 and has_full_names
        verdict: bool | None = True
        if not name:
            has_person = (has_number and not is_alone) or any(row[index] for index in name_indices)
            verdict = None if has_person and not any(map(LABEL_PATTERN.fullmatch, cells)) else False
        elif LABEL_PATTERN.fullmatch(name) or not re.search(r"[^\W\d_]|[?\ufffd]", name) or name in headings:
            verdict = False
        elif any(_NON_LEARNER_STATUS_PATTERN.fullmatch(row[index]) for index in status_indices):
            verdict = None
        elif has_number or has_odd_names or re.search(r"^\w?\?|\ufffd", name):
            verdict = True
        elif not score and not (record.get("class") or record.get("pin") or cells[0].isdigit()):
            verdict = False
        elif OTHER_PERSON_PATTERN.search(name):
            verdict = False if is_alone or score < 1 else None
        elif (
            is_alone
            and (is_class_name(name) or (score < 1 and is_class_title(name) and (is_irregular or is_after_break)))
        ) or (score < 1 and LABEL_PATTERN.fullmatch(cells[0]) and is_irregular):
            verdict = False
        elif (is_irregular and is_after_break and is_alone) or (
            is_weak_name and is_after_break and (is_alone or is_irregular)
        ):
            verdict = False if _has_ordinary_words(name) and (score < 1 or name.count(" ") > 1) else None
        elif is_weak_name and (is_irregular or not (has_learners or any(headings))):
            is_ordinary = _has_ordinary_words(name)
            verdict = (False if " " in name or not name.isascii() else None) if is_ordinary else (has_learners or None)
            if verdict and is_alone and len(usual_kinds) > 2:
                verdict = None
        elif is_alone and not has_learners and not any(headings) and sum(map(bool, named_rows[-1])) > 1:
            verdict = False  # a title
        verdicts.append(verdict)
        has_learners |= bool(verdict)
        is_after_break = (
            has_learners and not verdict and (is_after_break or not (is_alone and is_class_title(cells[0])))
        )
    return verdicts
