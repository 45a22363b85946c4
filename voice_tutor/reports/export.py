"""Exports learner records as CSV for Excel, JSON, or Anki cards."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from voice_tutor.config import get_data_directory
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.reports.assignments import SubjectCatalog
from voice_tutor.storage import learner_facts, review_cards, saved_words, transcripts
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.school_statistics import get_learner_rows
from voice_tutor.storage.statistics import get_progress, list_transcripts
from voice_tutor.storage.store import Database

FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
CSV_COLUMNS = "learner time lesson scene step said score error_types fixes model_sentence action reply class student_id"


def _get_enrollment(db: Database, learner: Learner) -> dict[str, str]:
    row = next(iter(get_learner_rows(db, [learner.id])), {})  # a guest has none
    return {"class": row.get("class_name", ""), "student_id": row.get("student_id", "")}


def iter_csv_chunks(db: Database, learners: list[Learner]) -> Iterator[str]:
    """Yield a BOM, which Excel needs to decode Chinese as UTF-8, and then one row per turn, a learner at a time."""
    yield "\ufeff" + _format_table([CSV_COLUMNS.split()], ",")
    for learner in learners:
        enrollment = _get_enrollment(db, learner).values()
        rows = (
            [learner.name, datetime.fromtimestamp(timestamp).isoformat(" ", "seconds"), *cells, *enrollment]
            for timestamp, *cells in transcripts.iter_export_rows(db, learner)
        )
        yield _format_table((map(escape_formula, row) for row in rows), ",")


def escape_formula(cell: object) -> object:
    """Prevent CSV formula injection, also after ";", the delimiter in some Excel locales."""
    if not isinstance(cell, str):
        return cell
    if ";" in cell:
        return ";".join(str(escape_formula(part)) for part in cell.split(";"))
    return f"'{cell}" if cell.lstrip(' "').startswith(FORMULA_PREFIXES) else cell


def iter_json_chunks(db: Database, learners: list[Learner], config: LessonConfig, now: float) -> Iterator[str]:
    """Yield a JSON array a learner at a time, because `json.dumps` holds the GIL for a whole call."""
    subjects = SubjectCatalog(SceneCatalog(get_data_directory() / "scenes"))
    yield "["
    for index, learner in enumerate(learners):
        record = (
            get_progress(db, learner, config, now)
            | _get_enrollment(db, learner)
            | {"dialogues": list_transcripts(db, learner)[::-1], "cards": review_cards.list_cards(db, learner)}
            | {"facts": learner_facts.list_facts(db, learner)}
            | {"assignments": subjects.serialize_assignments(db, learner.id, now)}
        )
        yield ", " * bool(index) + json.dumps(record, ensure_ascii=False)
    yield "]"


def export_anki(
    db: Database, learners: list[Learner], phrases: dict[str, list[str]], is_correct: review_cards.SentenceCheck
) -> str:
    """Return Anki's text import format, with HTML disabled so learner text stays literal."""
    rows = []
    for learner in learners:
        for correction, error_type in review_cards.list_drillable_cards(db, learner, is_correct):
            front = f"Correct this: {correction.learner_text} ({phrases[f'hint_{error_type}'][0]})"
            rows.append([front, correction.corrected_text, error_type])
        for word in saved_words.list_words(db, learner):
            chinese = word["chinese"] if learner.profile.language == "zh" or not word["definition"] else ""
            cue, back = (
                " — ".join(filter(None, parts))
                for parts in ([word["definition"], chinese], [word["word"], word["example"]])
            )
            rows.append([f"Say the word: {cue}", back, "word"])
    # Anki reads [sound:…] in any field as a file to play.
    rows = [[text.replace("[", "(").replace("]", ")") for text in row] for row in rows]
    headers = ["separator:tab", "html:false", "deck:Voice Tutor", "tags column:3"]
    return "".join(f"#{header}\n" for header in headers) + _format_table(rows, "\t")


def _format_table(rows: Iterable[Iterable[object]], delimiter: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return buffer.getvalue()
