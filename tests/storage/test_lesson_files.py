"""Exports, validates, matches and imports lesson files."""

import shutil
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.contract.support import RELEASED_HOME
from tests.support.cli import list_recordings, run_cli
from tests.support.lesson_files import CHECK_IN, build_manifest, import_file, insert_learner, zip_manifest
from voice_tutor.errors import UserError
from voice_tutor.storage import hand_ins, learners, lesson_export
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.hand_ins import Candidate
from voice_tutor.storage.lesson_file import MAX_FILE_BYTES, parse_lesson_file
from voice_tutor.storage.recordings import RecordingStore

VALID_FILE = zip_manifest(build_manifest("Mei"))


def test_every_released_lesson_survives_export_and_import(data_directory, tmp_path):
    shutil.copytree(RELEASED_HOME, data_directory, dirs_exist_ok=True)
    home_recordings, manifests = RecordingStore(data_directory / "recordings"), []
    with open_database(data_directory / "tutor.db") as home_db, open_database(None) as db:
        for learner in learners.list_learners(home_db):
            pupil = learners.get_learner(db, insert_learner(db, learner.name)[0])
            for lesson in lesson_export.list_exportable_lessons(home_db, learner):
                data = lesson_export.export_lesson(home_db, learner, lesson["id"], "", home_recordings)
                with closing(RecordingStore(tmp_path / "recordings")) as recordings:
                    for _ in range(2):
                        import_file(db, pupil.id, data, recordings)
                manifests.append((original := parse_lesson_file(data)).manifest)
                assert db["lessons"].count == len(manifests)
                assert (
                    parse_lesson_file(lesson_export.export_lesson(db, pupil, len(manifests), "", recordings))
                    == original
                )
    assert list_recordings(tmp_path)
    assert any(manifest.corrections for manifest in manifests)
    assert any(turn.speech_metrics for manifest in manifests for turn in manifest.turns)


def test_command_lists_lessons_and_exports_only_the_selected_one(data_directory, tmp_path):
    path = tmp_path / "作业.lesson"
    assert "no scene or conversation" in run_cli("hand-in", path).stderr
    with open_database(data_directory / "tutor.db") as db:
        for name, sentence in (
            ("Mei", CHECK_IN),
            ("Mei", ("I have two quokka.", "I have two quokkas.")),
            ("Bo", CHECK_IN),
        ):
            learner = learners.get_or_create_learner(db, name, 1)
            import_file(db, learner.id, zip_manifest(build_manifest(name, [sentence])))
    assert run_cli("hand-in", "--learner", "Mei").stdout.count("hotel") == 2
    assert "no such lesson" in run_cli("hand-in", path, "--learner", "Mei", "--lesson", 3).stderr
    assert run_cli("hand-in", path, "--learner", "Mei", "--lesson", 1, "--student-id", "０７").returncode == 0
    manifest = parse_lesson_file(path.read_bytes()).manifest
    assert (manifest.learner_name, manifest.student_id, [turn.said for turn in manifest.turns]) == (
        "Mei",
        "07",
        [CHECK_IN[0]],
    )


@pytest.mark.fast
def test_resumed_lesson_adds_only_its_new_turns_and_only_to_its_owner():
    manifest = build_manifest("Mei", [CHECK_IN, ("I have two bag.", "I have two bags.")])
    first_part = manifest | {"turns": manifest["turns"][:1]}
    first_part["lesson"] = manifest["lesson"] | {"updated": manifest["lesson"]["started"], "completed": False}
    with open_database(None) as db:
        mei_id, bo_id = (insert_learner(db, name)[0] for name in ("Mei", "Bo"))
        for learner_id, fields in (mei_id, first_part), (bo_id, manifest), (mei_id, manifest), (mei_id, first_part):
            import_file(db, learner_id, zip_manifest(fields))
        assert db.execute("SELECT learner_id, completed FROM lessons").fetchall() == [(mei_id, 1)]
        assert db.execute("SELECT learner_id FROM turns").fetchall() == [(mei_id,)] * 2


@pytest.mark.fast
@pytest.mark.parametrize(
    ("modify_manifest", "expected_message"),
    [
        (lambda fields: fields.update(version=2), "newer"),
        (lambda fields: fields.update(format="other"), "not a lesson file"),
        (lambda fields: fields["lesson"].update(scene="../config"), "damaged"),
        (lambda fields: fields["lesson"].update(id=1), "damaged"),
        (lambda fields: fields["turns"][0].update(at=1e300), "future"),
        (lambda fields: fields["turns"][0].update(spoken_s=float("nan")), "damaged"),
        (lambda fields: fields["turns"][0].update(reply="\ud800"), "damaged"),
        (lambda fields: fields["turns"][0].update(said=None), "damaged"),
        (lambda fields: fields["turns"][0]["corrections"][0]["edits"][0].update(start=99), "damaged"),
        (lambda fields: fields.update(turns=fields["turns"] * 1001), "over the limit"),
    ],
)
def test_invalid_manifest_is_refused(modify_manifest, expected_message):
    modify_manifest(manifest := build_manifest("Mei"))
    with pytest.raises(UserError, match=expected_message):
        parse_lesson_file(zip_manifest(manifest))


@pytest.mark.fast
def test_invalid_or_oversized_recording_is_refused():
    for recording, expected_message in (b"OggS\0 text", "damaged"), (bytes(MAX_FILE_BYTES), "over the limit"):
        with pytest.raises(UserError, match=expected_message):
            parse_lesson_file(zip_manifest(build_manifest(), recording))


@pytest.mark.fast
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_corrupt_file_is_refused_or_read_unchanged(position, bit_mask):
    data, offset = bytearray(VALID_FILE), int(position * len(VALID_FILE))
    with pytest.raises(UserError):
        parse_lesson_file(VALID_FILE[:offset])
    data[offset] ^= bit_mask
    expected = parse_lesson_file(VALID_FILE)
    with suppress(UserError):
        assert parse_lesson_file(bytes(data)) == expected


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "student_id", "expected_id"),
    [
        ("王伟", "", None),
        ("王 伟", "s2", 2),
        ("Tony", "Ｓ1", 1),
        ("王伟", "S9", None),
        ("li na", "", 3),
        ("Li Na", "S1", None),
        ("Li Na", "S9", None),
        ("Bo", "S9", 4),
        ("learner", "", None),
    ],
)
def test_learner_is_matched_only_without_ambiguity(name, student_id, expected_id):
    people = ("王伟", "S1"), ("王伟", "S2"), ("Li Na", "S3"), ("Bo", ""), ("learner", "")
    matcher = hand_ins.LearnerMatcher([Candidate(index, *person, "") for index, person in enumerate(people, 1)])
    match, _ = matcher.match_learner(name, student_id)
    assert (match and match.id) == expected_id
