"""Defines the schema migrations. Never edit a released migration; add a new one."""

import json
from contextlib import suppress

from sqlite_utils import Database, Migrations

migrations = Migrations("voice_tutor")

# Timestamps are seconds since the epoch. `day` is the local date, as YYYY-MM-DD.
_LEARNER_ID_COLUMN = "learner_id INTEGER NOT NULL REFERENCES learners ON DELETE CASCADE"


@migrations()
def m001_lessons(db: Database) -> None:
    for statement in (
        # Ids are never reused, so a running lesson cannot write to another learner's rows.
        """CREATE TABLE learners (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL UNIQUE,
            name TEXT NOT NULL,
            folder TEXT NOT NULL DEFAULT (lower(hex(randomblob(8)))),
            last_seen REAL NOT NULL,
            level TEXT NOT NULL DEFAULT 'A2',
            level_since REAL NOT NULL DEFAULT 0,
            language TEXT NOT NULL DEFAULT 'zh',
            speed REAL NOT NULL DEFAULT 1,
            patience REAL NOT NULL DEFAULT 1
        )""",
        f"""CREATE TABLE lessons (
            id INTEGER PRIMARY KEY,
            {_LEARNER_ID_COLUMN},
            kind TEXT NOT NULL,
            scene TEXT NOT NULL,
            seed INTEGER NOT NULL,
            trap_for TEXT NOT NULL,
            started REAL NOT NULL,
            updated REAL NOT NULL,
            completed INTEGER NOT NULL DEFAULT 0,
            mastered INTEGER NOT NULL DEFAULT 0,
            checkpoint TEXT
        )""",
        f"""CREATE TABLE turns (
            id INTEGER PRIMARY KEY,
            {_LEARNER_ID_COLUMN},
            lesson_id INTEGER NOT NULL REFERENCES lessons ON DELETE CASCADE,
            at REAL NOT NULL,
            day TEXT NOT NULL,
            step TEXT NOT NULL,
            said TEXT,
            score INTEGER,
            first_try_score INTEGER,
            words INTEGER NOT NULL,
            spoken_s REAL NOT NULL,
            model_sentence TEXT NOT NULL,
            action TEXT NOT NULL,
            reply TEXT NOT NULL
        )""",
        f"""CREATE TABLE cards (
            id INTEGER PRIMARY KEY,
            {_LEARNER_ID_COLUMN},
            better TEXT NOT NULL COLLATE NOCASE,
            type TEXT NOT NULL,
            meaning BLOB NOT NULL,
            drillable INTEGER NOT NULL,
            missed REAL NOT NULL,
            due REAL NOT NULL,
            reviews INTEGER NOT NULL DEFAULT 0,
            schedule TEXT,
            UNIQUE (learner_id, better)
        )""",
        # `start` is a character offset in `said`, the sentence that contains the error.
        f"""CREATE TABLE errors (
            id INTEGER PRIMARY KEY,
            {_LEARNER_ID_COLUMN},
            turn_id INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
            card_id INTEGER NOT NULL REFERENCES cards ON DELETE CASCADE,
            at REAL NOT NULL,
            day TEXT NOT NULL,
            type TEXT NOT NULL,
            wrong TEXT NOT NULL,
            "right" TEXT NOT NULL,
            start INTEGER NOT NULL,
            said TEXT NOT NULL,
            question TEXT NOT NULL
        )""",
        f"CREATE TABLE uses ({_LEARNER_ID_COLUMN}, at REAL NOT NULL, day TEXT NOT NULL, type TEXT NOT NULL)",
        f"CREATE TABLE repeats ({_LEARNER_ID_COLUMN}, at REAL NOT NULL, type TEXT NOT NULL)",
        "CREATE INDEX lessons_by_learner ON lessons (learner_id, kind, scene, completed, mastered)",
        "CREATE INDEX lessons_by_time ON lessons (learner_id, updated)",
        "CREATE INDEX turns_by_learner ON turns (learner_id, at)",
        "CREATE INDEX turns_by_lesson ON turns (lesson_id)",
        "CREATE INDEX cards_by_miss ON cards (learner_id, missed)",
        "CREATE INDEX cards_by_due ON cards (learner_id, drillable, due, type)",
        "CREATE INDEX errors_by_turn ON errors (turn_id)",
        "CREATE INDEX errors_by_card ON errors (card_id)",
        "CREATE INDEX errors_by_learner ON errors (learner_id, type, at)",
        "CREATE INDEX uses_by_learner ON uses (learner_id, type, at)",
        "CREATE INDEX repeats_by_learner ON repeats (learner_id, at)",
    ):
        db.execute(statement)


@migrations()
def m002_calls(db: Database) -> None:
    for statement in (
        # LLM calls; a turn may have several. `messages` and `tool_calls` are JSON.
        f"""CREATE TABLE calls (
            id INTEGER PRIMARY KEY,
            {_LEARNER_ID_COLUMN},
            at REAL NOT NULL,
            day TEXT NOT NULL,
            turn TEXT NOT NULL,
            purpose TEXT NOT NULL,
            model TEXT NOT NULL,
            prompt_version TEXT NOT NULL,
            seconds REAL NOT NULL,
            tokens_in INTEGER NOT NULL,
            tokens_out INTEGER NOT NULL,
            estimated INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            ruling TEXT NOT NULL DEFAULT '',
            cache_key TEXT,
            messages TEXT NOT NULL,
            tool_calls TEXT NOT NULL,
            reply TEXT NOT NULL
        )""",
        "CREATE INDEX calls_by_day ON calls (day, learner_id)",
        "CREATE INDEX calls_by_learner ON calls (learner_id, cache_key)",
    ):
        db.execute(statement)


@migrations()
def m003_kiosk(db: Database) -> None:
    for statement in (
        "ALTER TABLE learners ADD COLUMN is_guest INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE learners ADD COLUMN class TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE learners ADD COLUMN pin_hash TEXT",
        # Authentication sessions. `learner_id` is NULL for the teacher.
        """CREATE TABLE sign_ins (
            token_hash TEXT PRIMARY KEY,
            learner_id INTEGER REFERENCES learners ON DELETE CASCADE,
            seen REAL NOT NULL
        )""",
        f"""CREATE TABLE assignments (
            {_LEARNER_ID_COLUMN},
            scene TEXT NOT NULL,
            at REAL NOT NULL,
            PRIMARY KEY (learner_id, scene)
        )""",
        "CREATE TABLE teacher (id INTEGER PRIMARY KEY, password_hash TEXT NOT NULL)",
    ):
        db.execute(statement)


@migrations()
def m004_delivery(db: Database) -> None:
    for statement in (
        # Speech metrics of a spoken answer. `own` is 0 if the learner repeated the tutor.
        f"""CREATE TABLE deliveries (
            turn_id INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
            {_LEARNER_ID_COLUMN},
            at REAL NOT NULL,
            day TEXT NOT NULL,
            own INTEGER NOT NULL,
            start_s REAL NOT NULL,
            words INTEGER NOT NULL,
            talk_s REAL NOT NULL,
            pauses INTEGER NOT NULL,
            longest_run INTEGER NOT NULL,
            pronunciation INTEGER,
            flagged TEXT NOT NULL
        )""",
        # `lessons` counts the lessons that flagged the word, and `lesson_id` is the latest.
        f"""CREATE TABLE words (
            id INTEGER PRIMARY KEY,
            {_LEARNER_ID_COLUMN},
            word TEXT NOT NULL COLLATE NOCASE,
            phrase TEXT NOT NULL,
            sound TEXT NOT NULL,
            lessons INTEGER NOT NULL DEFAULT 1,
            lesson_id INTEGER NOT NULL,
            due REAL NOT NULL,
            reviews INTEGER NOT NULL DEFAULT 0,
            schedule TEXT,
            UNIQUE (learner_id, word)
        )""",
        "CREATE INDEX deliveries_by_learner ON deliveries (learner_id, day)",
    ):
        db.execute(statement)


@migrations()
def m005_stable_ids(db: Database) -> None:
    # With AUTOINCREMENT, an id held by a stale page or running lesson never matches a newer row.
    for table in "lessons", "turns", "cards", "errors", "calls", "words":
        query = "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND sql NOT NULL"
        create_sql, *indexes = (sql for (sql,) in db.execute(f"{query} ORDER BY type DESC", [table]))
        columns = create_sql[create_sql.index("(") :].replace("PRIMARY KEY", "PRIMARY KEY AUTOINCREMENT")
        db.execute(f"CREATE TABLE rebuilt {columns}")
        db.execute(f"INSERT INTO rebuilt SELECT * FROM {table}")
        db.execute(f"DROP TABLE {table}")  # foreign keys are off, so nothing cascades
        db.execute(f"ALTER TABLE rebuilt RENAME TO {table}")
        for index in indexes:
            db.execute(index)
    for statement in (
        # Deletions not yet purged from the files. `folder` is a recording directory, or "".
        """CREATE TABLE erasures (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            folder TEXT NOT NULL,
            is_vacuumed INTEGER NOT NULL DEFAULT 0
        )""",
        "INSERT INTO erasures (folder) SELECT '' FROM sqlite_sequence WHERE name = 'learners'"
        " AND seq > (SELECT count(*) FROM learners)",  # earlier deletions were not vacuumed
        # Daily LLM call counts. Unlike `calls` rows, these survive the deletion of a guest.
        """CREATE TABLE call_counts (
            day TEXT NOT NULL,
            is_guest INTEGER NOT NULL,
            count INTEGER NOT NULL,
            PRIMARY KEY (day, is_guest)
        )""",
    ):
        db.execute(statement)


_M006_KEYS = {
    "step": "step_id",
    "trap": "elicitation_step_id",
    "done": "completed_step_ids",
    "caught": "slot_values",
    "last_caught": "last_filled_slots",
    "recent": "recent_turns",
    "earlier": "earlier_texts",
    "turns": "turn_count",
    "answers": "answer_count",
    "models": "reference_answer_count",
    "prompt": "prompt_lines",
    "question": "last_question",
    "turns_here": "step_turn_count",
    "framed": "was_frame_spoken",
    "helped": "was_helped",
    "lapsed": "has_lapsed",
    "rated": "is_word_rated",
    "unclear": "unintelligible_streak",
    "silences": "timeout_streak",
    "unaided": "unaided_streak",
    "target_uses": "target_use_streak",
    "mastered_before": "was_mastered",
    "frames_aloud": "speaks_frames",
    "closing": "is_closing",
    "told_muted": "was_mute_reported",
    "last_sentence": "practice_sentence",
    "review": "review_types",
    "reminders": "past_corrections",
    "repeats": "cue_history",
    "slips": "corrections",
    "hard_words": "practice_words",
    "sentence": "target_sentence",
    "held": "pending_assessment",
    "tries": "attempt_count",
    "clear": "is_intelligible",
    "foreign": "is_other_language",
    "hijack": "is_blocked_input",
    "aside": "side_question_replies",
    "remark": "is_unscripted_remark",
    "details": "slot_values",
    "mends": "is_slot_correction",
    "echoes": "repeats_target",
    "quoted": "error_excerpt",
    "better": "corrected_text",
    "muddled": "needs_rewrite",
    "targets": "used_targets",
    "uses": "correct_constructions",
    "said": "learner_text",
    "wrong": "original",
    "right": "replacement",
    "kind": "line_type",
    "gist": "required_text",
    "answer": "answer_index",
}
# These hold user-defined names or keep their field names, so their keys stay as they are.
_M006_OPAQUE_KEYS = ("caught", "details", "unused_targets", "hard_words", "pronunciation")


def _rename_checkpoint_keys(value: object) -> object:
    if isinstance(value, list):
        return [_rename_checkpoint_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _M006_KEYS.get(key, key): item if key in _M006_OPAQUE_KEYS else _rename_checkpoint_keys(item)
        for key, item in value.items()
    }


@migrations()
def m006_checkpoint_keys(db: Database) -> None:
    rows = db.execute("SELECT id, checkpoint FROM lessons WHERE checkpoint NOT NULL").fetchall()
    for lesson_id, checkpoint in rows:
        with suppress(ValueError):  # an unreadable checkpoint restarts its scene
            renamed = json.dumps(_rename_checkpoint_keys(json.loads(checkpoint)), ensure_ascii=False)
            db.execute("UPDATE lessons SET checkpoint = ? WHERE id = ?", [renamed, lesson_id])


@migrations()
def m007_native_help(db: Database) -> None:
    db.execute("ALTER TABLE turns ADD COLUMN native_help TEXT NOT NULL DEFAULT ''")


@migrations()
def m008_whole_corrections(db: Database) -> None:
    db.execute("ALTER TABLE turns ADD COLUMN fluent_text TEXT")  # NULL if `said` has no disfluency
    db.execute("ALTER TABLE cards ADD COLUMN needs_recheck INTEGER NOT NULL DEFAULT 0")
    db.execute("UPDATE cards SET needs_recheck = drillable")  # these may be half corrected


@migrations()
def m009_saved_words(db: Database) -> None:
    # `turn_id` is the turn of the first lookup, or NULL for a tap on the page. `at` is the time of the latest lookup.
    db.execute(
        f"""CREATE TABLE saved_words (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            {_LEARNER_ID_COLUMN},
            turn_id INTEGER REFERENCES turns ON DELETE CASCADE,
            word TEXT NOT NULL,
            definition TEXT NOT NULL,
            chinese TEXT NOT NULL,
            example TEXT NOT NULL,
            at REAL NOT NULL,
            due REAL NOT NULL,
            schedule TEXT,
            reviews INTEGER NOT NULL DEFAULT 0,
            UNIQUE (learner_id, word, definition)
        )"""
    )
    db.execute("CREATE INDEX saved_words_by_turn ON saved_words (turn_id)")


@migrations()
def m010_dialogue_acts(db: Database) -> None:
    """A checkpoint's pending assessment keeps the question that the learner asked, as an act."""
    db.execute(
        """UPDATE lessons SET checkpoint = json_set(checkpoint, :path || 'acts', json_array(json_object(
            'type', 'question', 'replies', json(json_extract(checkpoint, :path || 'side_question_replies')))))
        WHERE CASE WHEN json_valid(checkpoint) THEN json_array_length(checkpoint, :path || 'side_question_replies')
            OR json_extract(checkpoint, :path || 'is_unscripted_remark') END""",
        {"path": "$.retry.pending_assessment."},
    )


@migrations()
def m011_learner_facts(db: Database) -> None:
    db.execute(
        f"""CREATE TABLE learner_facts (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            {_LEARNER_ID_COLUMN},
            turn_id INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
            text TEXT NOT NULL,
            at REAL NOT NULL,
            UNIQUE (learner_id, text)
        )"""
    )
    db.execute("CREATE INDEX learner_facts_by_turn ON learner_facts (turn_id)")


@migrations()
def m012_drafted_scenes(db: Database) -> None:
    # `text` is the scene as TOML. A lesson refers to it only by `scene`, so its records outlive the row.
    db.execute(
        f"""CREATE TABLE drafted_scenes (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            {_LEARNER_ID_COLUMN},
            scene TEXT NOT NULL,
            text TEXT NOT NULL,
            is_kept INTEGER NOT NULL DEFAULT 0,
            UNIQUE (learner_id, scene)
        )"""
    )


@migrations()
def m013_learner_settings(db: Database) -> None:
    for column in (
        "corrections TEXT NOT NULL DEFAULT 'normal'",
        "recordings INTEGER NOT NULL DEFAULT 1",
        "page_language TEXT NOT NULL DEFAULT ''",
        "is_local_profile INTEGER NOT NULL DEFAULT 0",  # an existing learner still needs a PIN on the page
    ):
        db.execute(f"ALTER TABLE learners ADD COLUMN {column}")


@migrations()
def m014_earned_progress(db: Database) -> None:
    """Mark the lessons that have an answer. Mastery stays, and earlier turns do not count towards the level."""
    db.execute("ALTER TABLE turns ADD COLUMN is_unaided INTEGER NOT NULL DEFAULT 0")
    db.execute("CREATE INDEX unaided_turns ON turns (learner_id, at) WHERE is_unaided")
    db.execute("ALTER TABLE lessons ADD COLUMN answered INTEGER NOT NULL DEFAULT 0")
    # A disputed or retracted answer has no score, so the tutor's action identifies it.
    db.execute(
        """UPDATE lessons SET answered = mastered OR id IN (SELECT lesson_id FROM turns
            WHERE score NOT NULL OR (said NOT NULL AND action IN ('continue', 'correct', 'repeat')))"""
    )
    db.execute("UPDATE lessons SET completed = 0 WHERE NOT answered")
    db.execute(
        """UPDATE lessons SET checkpoint = json_set(checkpoint, '$.has_answered', json('true'),
            '$.first_try_count', coalesce(json_extract(checkpoint, '$.answer_count'), 0))
        WHERE answered AND json_valid(checkpoint)"""
    )


@migrations()
def m015_unaided_steps(db: Database) -> None:
    # A JSON array of step ids, or NULL. One turn can answer several steps, or none, so `step` cannot replace it.
    db.execute("ALTER TABLE turns ADD COLUMN unaided_steps TEXT")
    db.execute("CREATE INDEX unaided_step_turns ON turns (learner_id) WHERE unaided_steps NOT NULL")


@migrations()
def m016_classes(db: Database) -> None:
    for statement in (
        """CREATE TABLE classes (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            is_archived INTEGER NOT NULL DEFAULT 0
        )""",
        "INSERT INTO classes (name) SELECT DISTINCT class FROM learners WHERE class != '' ORDER BY class",
        "ALTER TABLE learners ADD COLUMN class_id INTEGER REFERENCES classes ON DELETE SET NULL",
        "UPDATE learners SET class_id = (SELECT id FROM classes WHERE name = class)",
        "ALTER TABLE learners DROP COLUMN class",
        "ALTER TABLE learners ADD COLUMN student_id TEXT",
        "ALTER TABLE learners ADD COLUMN is_archived INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX learners_by_class ON learners (class_id)",
    ):
        db.execute(statement)


@migrations()
def m017_student_ids(db: Database) -> None:
    db.execute("CREATE INDEX learners_by_student_id ON learners (student_id COLLATE NOCASE)")


@migrations()
def m018_school_management(db: Database) -> None:
    for statement in (
        # `error`, `card` and `grade` are JSON objects of the columns that the strike deleted or overwrote.
        f"""CREATE TABLE strikes (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            {_LEARNER_ID_COLUMN},
            turn_id INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
            error_id INTEGER NOT NULL UNIQUE,
            error TEXT NOT NULL,
            card TEXT NOT NULL,
            grade TEXT NOT NULL
        )""",
        "CREATE INDEX strikes_by_turn ON strikes (turn_id)",
        # A database copy from before a merge identifies the duplicate by `folder`, so its erasure needs that.
        f"CREATE TABLE merged_learners (id INTEGER PRIMARY KEY, {_LEARNER_ID_COLUMN}, folder TEXT NOT NULL)",
        "DROP INDEX turns_by_learner",
        "CREATE INDEX turns_by_learner ON turns (learner_id, at, words)",  # covers the school's word counts
    ):
        db.execute(statement)


@migrations()
def m019_assignments(db: Database) -> None:
    """Earlier assignments were stored for each learner, and become individual assignments."""
    for statement in (
        "ALTER TABLE lessons ADD COLUMN handed_in_at REAL",  # NULL unless it was imported from a lesson file
        "ALTER TABLE assignments RENAME TO scene_assignments",
        # A deleted class leaves its assignments without an owner, so that their marks remain.
        """CREATE TABLE assignments (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            class_id INTEGER REFERENCES classes ON DELETE SET NULL,
            learner_id INTEGER REFERENCES learners ON DELETE CASCADE,
            kind TEXT NOT NULL,
            subject TEXT NOT NULL,
            assigned_at REAL NOT NULL,
            due_date TEXT NOT NULL DEFAULT '',
            requires_mastery INTEGER NOT NULL DEFAULT 0,
            minutes INTEGER NOT NULL DEFAULT 0,
            version INTEGER NOT NULL DEFAULT 0
        )""",
        "INSERT INTO assignments (learner_id, kind, subject, assigned_at)"
        " SELECT learner_id, 'scene', scene, at FROM scene_assignments ORDER BY at, scene",
        "DROP TABLE scene_assignments",
        f"""CREATE TABLE marks (
            assignment_id INTEGER NOT NULL REFERENCES assignments ON DELETE CASCADE,
            {_LEARNER_ID_COLUMN},
            value TEXT NOT NULL,
            comment TEXT NOT NULL,
            marked_at REAL NOT NULL,
            PRIMARY KEY (assignment_id, learner_id)
        )""",
        "CREATE INDEX assignments_by_class ON assignments (class_id)",
        "CREATE INDEX assignments_by_learner ON assignments (learner_id)",
        "CREATE INDEX marks_by_learner ON marks (learner_id)",
    ):
        db.execute(statement)


@migrations()
def m020_lesson_files(db: Database) -> None:
    db.execute("CREATE INDEX lessons_by_start ON lessons (started)")  # identifies a lesson that is imported again
    db.execute("CREATE INDEX handed_in_lessons ON lessons (handed_in_at) WHERE handed_in_at NOT NULL")


@migrations()
def m021_teacher_drafts(db: Database) -> None:
    db.execute(
        """CREATE TABLE teacher_drafts (
            scene_id TEXT PRIMARY KEY,
            text TEXT NOT NULL,
            base_digest TEXT NOT NULL,
            page_token TEXT NOT NULL
        )"""
    )
