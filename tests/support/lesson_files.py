"""Builds lesson files, and the classes and learners that they are imported for."""

import json
import time
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from voice_tutor.nlp.gec.alignment import derive_errors
from voice_tutor.nlp.text.sentences import parse_words
from voice_tutor.speech.audio import encode_opus, make_silence
from voice_tutor.storage import classes, hand_ins
from voice_tutor.storage.lesson_file import parse_lesson_file
from voice_tutor.storage.recordings import RecordingStore

RECORDING = encode_opus(make_silence(1))
CHECK_IN = "I want check in.", "I want to check in."


def build_manifest(name="", sentences=(CHECK_IN,), student_id="", age_days=1):
    """Return the JSON fields of a lesson with one recorded turn for each (wrong, right) pair in `sentences`."""
    started, turns = time.time() - age_days * 86_400, []
    for index, (said, better) in enumerate(sentences):
        errors = derive_errors(said, parse_words(said), [word.lower for word in parse_words(better)])
        edits = [error.to_json() | {"start": error.start} for error in errors]
        turn = {"at": started + index, "step": "greet", "said": said, "fluent_text": None, "score": 70, "words": 4}
        turn |= {"first_try_score": 70, "spoken_s": 1, "model_sentence": better, "action": "correct", "reply": "OK."}
        turn |= {"native_help": "", "is_unaided": True, "unaided_steps": [], "speech_metrics": None}
        correction = {"said": said, "better": better, "question": "", "is_drillable": True, "edits": edits}
        turns.append(turn | {"corrections": [correction], "has_recording": True})
    lesson = {"kind": "scene", "scene": "hotel", "seed": 0, "started": started, "updated": turns[-1]["at"]}
    header = {"format": "voice-tutor-lesson", "version": 1, "learner_name": name, "student_id": student_id}
    return header | {"lesson": lesson | {"completed": True, "mastered": False}, "turns": turns}


def zip_manifest(manifest, recording=RECORDING):
    with ZipFile(output := BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("lesson.json", json.dumps(manifest))
        for index in range(len(manifest["turns"])):
            archive.writestr(f"{index}.opus", recording)
    return output.getvalue()


def insert_learner(db, name, class_name="", student_id=None):
    """Return the new learner's id and class id."""
    with db.atomic():
        class_id = classes.get_or_create_class_id(db, class_name)
        row = {"key": f"{name} {student_id}", "name": name, "last_seen": 0, "class_id": class_id}
        return db["learners"].insert(row | {"student_id": student_id}).last_pk, class_id


def import_file(db, learner_id, data, recordings: RecordingStore | None = None):
    parsed = parse_lesson_file(data)
    analyses = {correction.better: (np.zeros(384, np.float32), True) for correction in parsed.manifest.corrections}
    hand_ins.import_lesson(db, learner_id, parsed, analyses, recordings, "", time.time())
