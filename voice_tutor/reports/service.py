"""Queries, updates and exports learner records for the CLI and the teacher's pages."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from voice_tutor.config import Settings, get_data_directory, get_database_path, get_models_directory, load_settings
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file, validate_model
from voice_tutor.content.translations import list_languages
from voice_tutor.domain.learner_profile import LearnerProfile
from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.reports import export, progress
from voice_tutor.reports.output_files import replace_atomically, write_text_atomically
from voice_tutor.storage import (
    drafted_scenes,
    erasure,
    learner_facts,
    learners,
    lesson_export,
    lesson_file,
    llm_calls,
    merging,
    saved_words,
)
from voice_tutor.storage.connection import open_database, open_for_reading
from voice_tutor.storage.copies import erase_from_copies, is_in_copies
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.recordings import REFERENCE_SUFFIX, RecordingStore
from voice_tutor.storage.statistics import JsonObject, get_progress, list_transcripts, sample_transcripts
from voice_tutor.storage.store import Database

if TYPE_CHECKING:
    from voice_tutor.nlp.gec.corrector import GrammarCorrector
    from voice_tutor.speech.tts.piper import PiperSynthesizer


class RecordService:
    def __init__(self, db: Database, settings: Settings, recordings: RecordingStore) -> None:
        self._db, self._settings, self._recordings = db, settings, recordings
        self._timestamp = time.time()

    def find_learner(self, name: str | None) -> Learner:
        return learners.find_learner(self._db, name)

    def find_similar_name(self, name: str) -> str | None:
        return learners.find_similar_name(self._db, name)

    def list_learners(self) -> list[Learner]:
        return learners.list_learners(self._db)

    def list_traces(self, learner: Learner, limit: int) -> list[JsonObject]:
        return llm_calls.list_recent_calls(self._db, learner, limit)

    def list_facts(self, learner: Learner) -> list[JsonObject]:
        return learner_facts.list_facts(self._db, learner)

    def delete_facts(self, learner: Learner, fact_ids: list[int]) -> None:
        learner_facts.delete_facts(self._db, learner, fact_ids)
        erasure.finish_erasures(self._db, self._recordings)

    def keep_drafted_scene(self, learner: Learner, scene_id: str | None) -> list[str]:
        """Keep `scene_id`, or the latest draft if it is None. Return the ids of all kept scenes."""
        latest_id = next(reversed(drafted_scenes.list_drafts(self._db, learner)), "")
        drafted_scenes.keep_draft(self._db, learner, (scene_id or latest_id).strip().lower())
        return list(drafted_scenes.list_drafts(self._db, learner, kept_only=True))

    def delete_drafted_scene(self, learner: Learner, scene_id: str) -> None:
        drafted_scenes.delete_draft(self._db, learner, scene_id.strip().lower())
        erasure.finish_erasures(self._db, self._recordings)

    def list_saved_words(self, learner: Learner) -> list[JsonObject]:
        return saved_words.list_words(self._db, learner)

    def list_exportable_lessons(self, learner: Learner) -> list[JsonObject]:
        return lesson_export.list_exportable_lessons(self._db, learner)

    def write_lesson_file(self, path: Path, learner: Learner, lesson_id: int, student_id: str) -> None:
        if path.suffix.lower() != lesson_file.SUFFIX:
            raise UserError(f"Cannot save a lesson as {path}. End its name in {lesson_file.SUFFIX}.")
        data = lesson_export.export_lesson(self._db, learner, lesson_id, student_id, self._recordings)
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)

    def sample_lessons(self, lesson_count: int, name: str | None) -> list[JsonObject]:
        """Sample `lesson_count` lessons of learner `name`, or of all learners if `name` is None."""
        return sample_transcripts(self._db, [self.find_learner(name)] if name else self.list_learners(), lesson_count)

    def update_profile(self, name: str | None, changes: Mapping[str, object]) -> None:
        profile = validate_model(LearnerProfile, dict(changes), "learners")
        directory = get_data_directory() / "languages"
        if profile.language not in (available_languages := list_languages(directory)):
            raise UserError(
                f"There is no help in '{profile.language}'. Choose"
                f" {', '.join(available_languages)},"
                f" or put a translation file in {directory}."
            )
        learners.update_learner(
            self._db, learners.get_or_create_learner(self._db, name, self._timestamp), self._timestamp, **changes
        )

    def find_erasable_learner(self, name: str) -> Learner:
        """Like `find_learner`, but also match a learner who exists only in a database copy."""
        try:
            return self.find_learner(name)
        except UserError as error:
            if isinstance(error, learners.AmbiguousLearnerError) or not is_in_copies(
                get_data_directory(), learners.normalize_name(name).casefold()
            ):
                raise
        return replace(learners.PLACEHOLDER_LEARNER, name=learners.normalize_name(name))

    def erase_learner(self, learner: Learner) -> bool:
        """Return False if a concurrent reader keeps the deleted data in the write-ahead log."""
        for directory in merging.list_recording_directories(self._db, learner):
            erase_from_copies(get_data_directory(), learner.key, directory)
        erasure.delete_learner(self._db, learner)
        deadline = time.monotonic() + erasure.ERASE_TIMEOUT_S
        while not erasure.finish_erasures(self._db, self._recordings):
            if time.monotonic() > deadline:
                return False
            time.sleep(erasure.ERASE_RETRY_INTERVAL_S)
        return True

    def get_progress(self, learner: Learner) -> JsonObject:
        report = get_progress(self._db, learner, self._settings.lesson, self._timestamp)
        scenes = SceneCatalog(get_data_directory() / "scenes").load_outlines()[0]
        return report | {"can_do": progress.list_can_do_goals(report, scenes)}

    def print_progress(self, learner: Learner, report: JsonObject) -> None:
        progress.print_progress_report(Console(highlight=False), report, self._create_labels(learner))

    def write_progress_page(self, path: Path, learner: Learner, report: JsonObject, max_lessons: int) -> None:
        if path.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"Cannot write a page to {path}. End its name in .html.")
        _require_learners([learner])
        write_text_atomically(path, self.render_page(learner, report, max_lessons))

    def render_page(self, learner: Learner, report: JsonObject, max_lessons: int) -> str:
        from voice_tutor.reports.html import render_progress_page

        lessons = list_transcripts(self._db, learner, max_lessons, answered_only=True)
        for turn in (turn for lesson in lessons for turn in lesson["turns"] if turn["spoken_s"]):
            if (recording_path := self._recordings.get_path(learner, turn["day"], turn["id"])).exists():
                turn["voice"] = recording_path.read_bytes()
                if turn["errors"]:
                    turn["model_voice"] = self._get_reference_audio(turn["model_sentence"], recording_path)
        return render_progress_page(report, lessons, self._create_labels(learner))

    def _get_reference_audio(self, sentence: str, recording_path: Path) -> bytes:
        """Return `sentence` as Opus audio, cached beside `recording_path` and expiring with it."""
        from voice_tutor.nlp.text.verbalization import verbalize_sentences
        from voice_tutor.speech.audio import SAMPLE_RATE, encode_opus
        from voice_tutor.speech.tts.synthesis import REFERENCE_LENGTH_SCALE

        if not (cache_path := recording_path.with_suffix(REFERENCE_SUFFIX)).exists() and self._synthesizer:
            audio = self._synthesizer.synthesize_text(" ".join(verbalize_sentences(sentence)), REFERENCE_LENGTH_SCALE)
            self._recordings.cache_reference_audio(
                cache_path, opus_bytes := encode_opus(audio.resample_to(SAMPLE_RATE))
            )
            return opus_bytes
        return cache_path.read_bytes() if cache_path.exists() else b""

    @cached_property
    def _synthesizer(self) -> PiperSynthesizer | None:
        """The TTS synthesizer, or None if its model has not been downloaded."""
        from voice_tutor.speech.tts.piper import PiperSynthesizer, is_voice_on_disk, resolve_voice_path

        store, voice = ModelStore(get_models_directory()), self._settings.voice
        return PiperSynthesizer(resolve_voice_path(store, voice)) if is_voice_on_disk(store, voice) else None

    def write_export(self, path: Path, selected_learners: list[Learner]) -> None:
        if (file_format := path.suffix.lower()[1:]) not in ("csv", "json", "txt"):
            raise UserError(f"Cannot export to {path}. End its name in .csv, .json or .txt.")
        _require_learners(selected_learners)
        write_text_atomically(path, self.format_export(file_format, selected_learners))

    def format_export(self, file_format: str, selected_learners: list[Learner]) -> str:
        return "".join(self.iter_export_chunks(file_format, selected_learners))

    def iter_export_chunks(self, file_format: str, selected_learners: list[Learner]) -> Iterable[str]:
        if file_format == "csv":
            return export.iter_csv_chunks(self._db, selected_learners)
        if file_format == "json":
            return export.iter_json_chunks(self._db, selected_learners, self._settings.lesson, self._timestamp)
        anki_text = export.export_anki(
            self._db,
            selected_learners,
            load_prompt_file("phrases"),
            lambda text, question: self._corrector.is_correct(text, question),
        )
        return [anki_text]

    @cached_property
    def _corrector(self) -> GrammarCorrector:
        """Loaded only if a card from an earlier corrector is still unchecked."""
        from voice_tutor.bootstrap import load_text_models

        return load_text_models().corrector

    def _create_labels(self, learner: Learner) -> progress.ReportLabels:
        scene_ids = SceneCatalog(get_data_directory() / "scenes").scene_ids
        return progress.ReportLabels(learner.profile.language, get_data_directory(), scene_ids)


def _require_learners(selected_learners: list[Learner]) -> None:
    if not selected_learners:
        raise UserError(f"There are no learners in {get_data_directory()}, so nothing was written.")
    if learners.PLACEHOLDER_LEARNER in selected_learners:
        raise UserError(
            f"Nobody has practised at the desk in {get_data_directory()}, so nothing was written.\n"
            "Give --learner NAME, or --all for an export."
        )


@contextmanager
def open_record_service(create: bool = False) -> Iterator[RecordService]:
    """Yield a `RecordService`. Unless `create` is set, create no file and need no write access."""
    path = get_database_path()
    if create or not path.exists():
        database_context = open_database(path if create else None)
    else:
        database_context = open_for_reading(path)
    with database_context as db:
        yield RecordService(db, load_settings(), RecordingStore(get_data_directory() / "recordings"))
