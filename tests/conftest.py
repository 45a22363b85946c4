"""Shared fixtures, CLI helpers, and the scheduling of tests across xdist workers."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import cli, inference_cache
from tests.support.fork_server import ForkServer
from voice_tutor.config import Settings, get_models_directory
from voice_tutor.inference import scheduler
from voice_tutor.inference.model_store import ModelStore

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

scheduler.THREAD_COUNT = 1


def _get_real_time_group(item):
    marker = item.get_closest_marker("real_time")
    return marker and marker.args[0]


def _get_sort_key(item):
    is_slow = item.get_closest_marker("slow") or hasattr(item.module, "KioskProcess")  # each start takes 10 s
    return not _get_real_time_group(item), not is_slow


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in the same hook
def pytest_collection_modifyitems(items):
    """Order real-time tests first, then slow ones, so that no worker idles at the end."""
    items.sort(key=_get_sort_key)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_get_real_time_group(item) or item.module.__name__))


def pytest_runtest_setup(item):
    """Run non-real-time tests at the lowest priority, with one inference thread in each subprocess.

    Real-time tests mostly sleep, so other tests run concurrently and must not delay them.
    A model's threads spin while they wait for each other, which wastes a shared CPU.
    """
    if _get_real_time_group(item):
        for name in Settings().get_required_models():  # a first download must not count against a test's timeout
            ModelStore(get_models_directory()).ensure_model(name)
        return
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        # Linux has a priority per thread, and a real-time test may have started the inference threads.
        for thread_directory in Path("/proc/self/task").glob("*"):
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, int(thread_directory.name), 19)
    # Forking is unsafe on macOS. An import may have changed `os.environ` since the server was created.
    if sys.platform == "linux" and not (cli.fork_server and cli.fork_server.supports_environment(os.environ)):
        cli.fork_server = ForkServer()


@pytest.fixture(autouse=True, scope="session")
def enable_inference_cache(tmp_path_factory):
    base_directory = tmp_path_factory.getbasetemp()
    run_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    inference_cache.cache_directory = run_directory / "inference_cache"
    inference_cache.cache_directory.mkdir(exist_ok=True)


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """Isolate the settings and data directory. Only the model cache is shared."""
    for name in list(os.environ):
        if name.startswith("VOICE_TUTOR_") and name != "VOICE_TUTOR_MODELS":
            monkeypatch.delenv(name)
    directory = tmp_path / "数据 folder"
    directory.mkdir()
    monkeypatch.setenv("VOICE_TUTOR_HOME", str(directory))
    return directory


@pytest.fixture
def long_llm_deadline(data_directory):
    """Raise the LLM deadline to 60 s, so that a loaded machine does not cause timeouts."""
    (data_directory / "config.toml").write_text("[llm]\ndeadline_s = 60")


@pytest.fixture(scope="session")
def running_kiosk(tmp_path_factory):
    from tests.support.kiosk import KioskProcess

    with KioskProcess(tmp_path_factory.mktemp("机房 lab")) as kiosk:
        yield kiosk


@pytest.fixture
def kiosk(running_kiosk):
    """Yield the shared kiosk, and assert that it logged no errors. Use unique learner names."""
    yield running_kiosk
    assert running_kiosk.error_log == ""
