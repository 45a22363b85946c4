"""Matches class lists to stored learners, and finds namesakes without opening another learner's records."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import query_database, run_cli, run_cli_json
from voice_tutor.errors import UserError
from voice_tutor.roster import matching
from voice_tutor.roster.parser import parse_class_list
from voice_tutor.storage import accounts, enrollment, learners
from voice_tutor.storage.connection import open_database


def import_rows(db, rows, answer=""):
    """Import `rows` with the same `answer` to each question, unless one stays open. Return their statuses."""
    overrides = {f"person-row-0-{number}-0": answer for number in range(10)}
    plan = matching.plan_import(db, parse_class_list(f"Name,Class,学号\n{rows}".encode(), overrides), overrides)
    if not plan.problems:
        enrollment.enroll_learners(db, [matching.create_enrollment(match, None) for match in plan.accepted_matches])
    return [match.status for match in plan.matches.values()]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("rows", "answer", "expected_status", "expected_last_learner"),
    [
        ("张伟,B,020261", "", "moved", ("李梅", "")),
        ("张伟,A,20261", "", "unchanged", ("李梅", "")),
        ("张伟,A,020262", "", "new", ("张伟", "020262")),
        ("李梅,A,020263", "", "updated", ("李梅", "020263")),
        ("张薇,A,020261", "", "unresolved", ("李梅", "")),
        ("李梅,B,", "", "unresolved", ("李梅", "")),
        ("李梅,B,", "2", "moved", ("李梅", "")),
        ("李梅,B,", "new", "new", ("李梅 (2)", "")),
    ],
)
def test_row_is_matched_by_number_then_by_name_and_class(rows, answer, expected_status, expected_last_learner):
    with open_database(None) as db:
        import_rows(db, "张伟,A,020261\n李梅,A,")
        assert import_rows(db, rows, answer) == [expected_status]
        first_member, *_, last_member = enrollment.list_members(db)
        assert (first_member.name, first_member.student_id) == ("张伟", "020261")
        assert (last_member.name, last_member.student_id) == expected_last_learner


ROWS = st.tuples(*map(st.sampled_from, (["张伟", "李梅"], "AB", ["", "1", "01", "20261", "20262"]))).map(",".join)


@pytest.mark.fast
@given(st.lists(st.tuples(st.lists(ROWS, min_size=1, max_size=3), st.sampled_from(["new", "1", "2"])), max_size=4))
def test_each_learner_keeps_an_identifier_that_selects_only_them(imports):
    with open_database(None) as db:
        for rows, answer in imports:
            import_rows(db, "\n".join(rows), answer)
        for member in enrollment.list_members(db):
            identifier = learners.get_identifier(db, member.name, member.student_id)
            assert learners.get_or_create_learner(db, identifier, 1).id == member.id
            with pytest.raises(UserError, match="already in use"):
                accounts.create_profile(db, member.name, 1)


def test_roster_command_imports_namesakes_that_other_commands_tell_apart(data_directory, tmp_path):
    (path := tmp_path / "名单.csv").write_bytes("学号,姓名\n020261,张伟\n020262,张伟\n".encode("gbk"))
    expected = [{"name": "张伟", "class": None, "student_id": number} for number in ("020261", "020262")]
    assert run_cli_json("roster", str(path), "--dry-run") == expected
    assert list(data_directory.iterdir()) == []
    assert run_cli("roster", str(path)).stdout.count("\tnew\tPIN ") == 2
    assert run_cli_json("roster", str(path)) == expected
    assert "'020261', '020262'" in run_cli("forget", "--learner", "张伟", "--yes").stderr
    run_cli("forget", "--learner", "020261", "--yes")
    assert query_database(data_directory, "SELECT student_id FROM learners") == [("020262",)]
