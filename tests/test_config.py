"""Tests how settings are loaded from options, environment variables and config.toml."""

import pytest

from tests.support.cli import run_cli
from voice_tutor.config import get_data_directory, load_settings
from voice_tutor.content.translations import load_translation


@pytest.mark.fast
def test_option_overrides_environment_which_overrides_file(data_directory, monkeypatch):
    config = 'whisper = "tiny"\r\nvoice = "john"\r\n[lesson]\r\nhesitation_s = 20\r\n'
    (data_directory / "config.toml").write_bytes(config.encode("utf-8-sig"))
    monkeypatch.setenv("VOICE_TUTOR_WHISPER", "small")
    settings = load_settings(voice=None)
    assert (settings.whisper, settings.voice, settings.lesson.hesitation_s) == ("small", "john", 20)
    assert load_settings(whisper="base").whisper == "base"


def test_unknown_setting_is_named_in_error(data_directory):
    (data_directory / "config.toml").write_text("[lesson]\nhesitaton_s = 20")
    assert "lesson.hesitaton_s" in run_cli("practice", "hotel", "--text").stderr


@pytest.mark.fast
def test_settings_and_translations_load_with_notepad_txt_suffix(tmp_path, monkeypatch):
    monkeypatch.setenv("VOICE_TUTOR_HOME", f'"{tmp_path / "我的 tutor"}" ')
    (tmp_path / "我的 tutor/languages").mkdir(parents=True)
    (tmp_path / "我的 tutor/config.toml.txt").write_text('whisper = "Ｓmall "\nvoice = "John"', "utf-8")
    assert (load_settings().whisper, load_settings().voice) == ("small", "john")
    (get_data_directory() / "languages/es.toml.txt").write_text('[scenes]\n"I’d like | tea." = "Un té."', "utf-8")
    assert load_translation("es", get_data_directory() / "languages").scenes == {"I'd like tea.": "Un té."}
