"""Tests LLM configuration, network isolation and traces in lessons run through the CLI."""

import json

import pytest

from tests.support.cli import read_events, run_cli
from tests.support.mock_llm import API_KEY, DEFAULT_REPLY, make_reply_handler, serve_mock_llm
from tests.support.mock_llm_faults import FAULT_HANDLERS
from voice_tutor.cli.diagnostics import _check_llm
from voice_tutor.config import load_settings

pytestmark = pytest.mark.usefixtures("long_llm_deadline")

SIDE_QUESTIONS = "Is there a spa?\nCan I bring my dog?\nDo you sell stamps?\nIs there a bar?\n"
AUDIT_HOOK_SOURCE = """
import sys
def log_network_use(event, arguments):
    loads_client = event == "import" and arguments[0] == "openai"
    if loads_client or event in ("socket.connect", "socket.getaddrinfo"):
        print("USED", event, arguments[:2], file=sys.stderr)
sys.addaudithook(log_network_use)
"""


def test_traces_and_token_counts_are_reported_and_erased_with_learner(data_directory):
    with serve_mock_llm(
        make_reply_handler(f"We sell them at the gift shop. Use [{API_KEY}].", intent="side_question")
    ) as server:
        stdin = "Where can I buy postcards? My number is 138 0013 8000.\n"
        stdout = run_cli("practice", "hotel", "--text", stdin=stdin, env=server.env).stdout
    assert "750 tokens in 1 call" in stdout
    [trace] = json.loads(run_cli("traces", "--json").stdout)
    assert trace["prompt_version"] == "2"
    assert trace["tokens_in"] == 700
    assert trace["ruling"] == "refused"
    assert "My number is [hidden]." in trace["messages"][-1]["content"]
    assert "Use [[hidden]]" in run_cli("traces").stdout
    assert json.loads(run_cli("progress", "--json").stdout)["language_model"]["tokens"] == 750
    run_cli("forget", "--learner", "learner", "--yes")
    assert b"gift shop" not in (data_directory / "tutor.db").read_bytes()


@pytest.mark.parametrize(
    ("handler", "env_overrides", "expected_message"),
    [
        (FAULT_HANDLERS["401"], {}, "VOICE_TUTOR_LLM_KEY"),
        (FAULT_HANDLERS["404"], {}, "VOICE_TUTOR_LLM_MODEL"),
        (None, {}, "cannot be reached"),
        (make_reply_handler(), {"VOICE_TUTOR_LLM_URL": "localhost:11434"}, "http://"),
        (make_reply_handler(), {"VOICE_TUTOR_LLM_MODEL": ""}, "Set VOICE_TUTOR_LLM_MODEL"),
    ],
)
def test_invalid_setting_is_reported_once_by_lesson_and_by_doctor(
    handler, env_overrides, expected_message, monkeypatch
):
    with serve_mock_llm(handler) as server:
        if not handler:
            server.shutdown()
            server.socket.close()
        result = run_cli("practice", "hotel", "--text", stdin=SIDE_QUESTIONS, env=server.env | env_overrides)
        for name, value in (server.env | env_overrides).items():
            monkeypatch.setenv(name, value)
        [check_result] = _check_llm(load_settings())
    assert result.returncode == 0
    assert result.stderr.count(expected_message) == 1
    assert result.stderr.count("\n") == 2
    assert check_result.status == "FIX"
    assert expected_message in check_result.text
    assert API_KEY not in result.stdout + result.stderr + check_result.text


def test_lesson_opens_no_connection_without_configured_server(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK_SOURCE)
    with serve_mock_llm(make_reply_handler()) as server:
        openai_env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": "mock"}
        env = openai_env | {"OPENAI_API_BASE": server.url, "PYTHONPATH": str(tmp_path)}
        result = run_cli("practice", "hotel", "--text", stdin=SIDE_QUESTIONS, env=env)
        assert result.returncode == 0
        assert result.stderr == ""
        assert server.requests == []
        control_result = run_cli("practice", "hotel", "--text", stdin=SIDE_QUESTIONS, env=env | server.env)
        assert "USED socket.connect" in control_result.stderr


def test_proxy_and_openai_environment_variables_do_not_affect_requests(tmp_path):
    with (
        serve_mock_llm(make_reply_handler(intent="side_question")) as server,
        serve_mock_llm(make_reply_handler()) as proxy,
    ):
        env = server.env | {"VOICE_TUTOR_LLM_KEY": "", "HTTP_PROXY": proxy.url, "NO_PROXY": ""}
        env |= {"OPENAI_API_KEY": "secret", "OPENAI_ORG_ID": "secret", "no_proxy": ""}
        env |= {"OPENAI_CUSTOM_HEADERS": "X-Token: secret", "OPENAI_LOG": "debug"}
        events_path = tmp_path / "events"
        result = run_cli("practice", "hotel", "--text", "--events", events_path, stdin=SIDE_QUESTIONS, env=env)
    assert DEFAULT_REPLY in str(read_events(events_path, "tutor"))
    assert proxy.requests == []
    assert result.stderr == ""
    assert "secret" not in "".join(map(str, server.headers))
