import pytest

from .support import copy_released_home


@pytest.fixture
def released_home(tmp_path):
    """A writable copy of the data directory that version 0.1.0 wrote."""
    return copy_released_home(tmp_path)


@pytest.fixture
def empty_home(tmp_path):
    (data_directory := tmp_path / "empty").mkdir()
    return data_directory
