"""Tests host classification with pure functions. No test here opens a connection."""

import pytest

from voice_tutor.llm.hosts import exposes_credentials, is_local_host, parse_base_url
from voice_tutor.llm.thinking import ThinkingSwitch

pytestmark = pytest.mark.fast

LOCAL_HOSTS = (
    "localhost gpu gpu.lan GPU.LAN. a.internal a.home.arpa a.local 127.0.0.1 10.1.2.3 192.168.1.2 172.16.0.1"
    " 100.64.0.1 100.127.255.254 ::1 fd00::1 ::ffff:10.0.0.1"
)
REMOTE_HOSTS = (
    "example.com lan.example.com a.lan.example.com example.plan 100.128.0.1 172.32.0.1 192.0.2.1 2001:db8::1"
    " ::ffff:192.0.2.1 3221225985 0xc0000201 10.0.0.1.example.com"
)


def test_hosts_are_classified():
    assert [host for host in LOCAL_HOSTS.split() if not is_local_host(host)] == []
    assert [host for host in REMOTE_HOSTS.split() if is_local_host(host)] == []


@pytest.mark.parametrize(
    ("url", "api_key", "is_exposed"),
    [
        ("http://example.com/v1", "key", True),
        ("HTTP://example.com/v1", "key", True),
        ("http://user:password@example.com/v1", "", True),
        ("http://example.com/v1", "", False),
        ("https://example.com/v1", "key", False),
        ("http://gpu.lan/v1", "key", False),
    ],
)
def test_credentials_are_exposed_only_over_http_to_remote_host(url, api_key, is_exposed):
    assert exposes_credentials(parse_base_url(url), api_key) == is_exposed


def test_invalid_urls_are_rejected():
    urls = "", "localhost:11434", "ftp://a", "http://", "http://a:99999", "http://[", "http://a\n"
    assert [url for url in urls if parse_base_url(url)] == []


def test_first_thinking_switch_depends_on_host_and_extra_body():
    assert ThinkingSwitch("api.deepseek.com", {}).fields == {"thinking": {"type": "disabled"}}
    assert ThinkingSwitch("api.openai.com", {}).fields == {"reasoning_effort": "none"}
    assert ThinkingSwitch("api.openai.com", {"reasoning_effort": "high"}).fields == {}
