"""Loads settings. Precedence: command-line option, environment variable, the saved LLM server, config.toml."""

import json
import os
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator

from voice_tutor.content.encoding import unquote_path
from voice_tutor.content.toml_files import list_toml_files, read_toml, validate_model
from voice_tutor.domain.config_sections import EndpointingConfig, LlmConfig
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import StrictModel
from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import load_model_sources

APP_NAME = "voice-tutor"
ENV_PREFIX = "VOICE_TUTOR_"
CONFIG_TABLES = ("lesson", "timing", "llm", "kiosk")
SAVED_SERVER_NAME = "llm-server.json"


def _normalize_string(value: object) -> object:
    return unicodedata.normalize("NFKC", value).strip() if isinstance(value, str) else value


def _normalize_choice(value: object) -> object:
    return _normalize_string(value.lower()) if isinstance(value, str) else value


def _normalize_path(value: object) -> object:
    if not isinstance(value, str):
        return value
    path = unquote_path(value)
    return str(Path(path).expanduser()) if path.startswith(("~/", "~\\")) else path


NormalizedString = Annotated[str, BeforeValidator(_normalize_string)]


class KioskConfig(StrictModel):
    """The `[kiosk]` table of config.toml."""

    speaking_seats: PositiveInt = 16
    typing_seats: PositiveInt = 120
    idle_s: PositiveFloat = 120
    teacher_idle_s: PositiveFloat = 1200
    answers_per_address: PositiveInt = 250_000  # per day
    guests: bool = True
    replicas: PositiveInt | None = None  # for --cluster; None uses all available capacity
    replica_cores: PositiveInt = 2


class SavedServer(StrictModel):
    """The LLM server that was set on the teacher's page. `key` is valid only for `url`."""

    url: NormalizedString
    model: NormalizedString
    key: Annotated[SecretStr, BeforeValidator(_normalize_string)] = SecretStr("")

    def has_url(self, url: str) -> bool:
        return self.url.rstrip("/") == url.rstrip("/")

    def serialize_with_key(self) -> str:
        return json.dumps({"url": self.url, "model": self.model, "key": self.key.get_secret_value()})


class Settings(StrictModel):
    microphone: str | int | None = None
    speaker: str | int | None = None
    whisper: Annotated[Literal["tiny", "base", "small"], BeforeValidator(_normalize_choice)] = "base"
    voice: Annotated[str, BeforeValidator(_normalize_path)] = "ljspeech"
    role_voice: Annotated[str | None, BeforeValidator(_normalize_path)] = None
    chinese_voice: Annotated[Path | None, BeforeValidator(_normalize_path)] = None
    compute: Annotated[Literal["auto", "cpu", "cuda"], BeforeValidator(_normalize_choice)] = "cpu"
    push_to_talk: bool = False
    recordings: bool = True
    recording_days: Annotated[float, Field(gt=0)] = 30
    llm_url: NormalizedString = ""
    llm_model: NormalizedString = ""
    llm_strong_model: NormalizedString = ""
    llm_key: Annotated[SecretStr, BeforeValidator(_normalize_string)] = SecretStr("")
    llm: LlmConfig = LlmConfig()
    kiosk: KioskConfig = KioskConfig()
    lesson: LessonConfig = LessonConfig()
    timing: EndpointingConfig = EndpointingConfig()

    @field_validator("voice", "role_voice")
    @classmethod
    def _validate_voice(cls, voice: str | None) -> str | None:
        builtin_voices = [name.removeprefix("voice-") for name in load_model_sources() if name.startswith("voice-")]
        if (name := str(_normalize_choice(voice))) in builtin_voices:
            return name
        if voice is not None and not voice.endswith(".onnx"):
            raise ValueError(f"choose {', '.join(builtin_voices)}, or the path of a Piper .onnx file")
        return voice

    def get_role_voice(self) -> str:
        """Return `role_voice`, or by default a built-in voice that differs from `voice`."""
        return self.role_voice or ("ljspeech" if self.voice == "john" else "john")

    def get_required_models(self, include_optional: bool = True) -> list[str]:
        """Return the names of the models.toml entries with which a voice lesson makes no download.

        A lesson starts without the optional ones: the role's voice and the Mandarin recognizer.
        """
        voices = dict.fromkeys([self.voice, self.get_role_voice() if include_optional else self.voice])
        names = ["meaning", "language", "acoustic", f"whisper-{self.whisper}", *(f"voice-{voice}" for voice in voices)]
        return [name for name in ["whisper-mandarin"] * include_optional + names if name in load_model_sources()]


def _resolve_directory(env_suffix: str, default: Path) -> Path:
    return Path(unquote_path(os.environ.get(ENV_PREFIX + env_suffix, "")) or default).expanduser()


def get_data_directory() -> Path:
    return _resolve_directory("HOME", platformdirs.user_data_path(APP_NAME, appauthor=False))


def get_database_path() -> Path:
    return get_data_directory() / "tutor.db"


def get_models_directory() -> Path:
    return _resolve_directory("MODELS", platformdirs.user_cache_path(APP_NAME, appauthor=False))


def get_saved_server_path() -> Path:
    return get_data_directory() / SAVED_SERVER_NAME


def load_saved_server() -> SavedServer | None:
    path = get_saved_server_path()
    try:
        return SavedServer.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError, ValidationError:
        # The cause is suppressed, because a `ValidationError` quotes its input.
        raise UserError(f"{path} cannot be read. Delete it, and set the server again on the teacher's page.") from None


def list_llm_variables() -> dict[str, str]:
    """Map each environment variable that overrides a field of `SavedServer` to that field's label."""
    labels = {f"{ENV_PREFIX}LLM_{label.upper()}": label for label in ("URL", "model", "key")}
    return {name: label for name, label in labels.items() if os.environ.get(name)}


def _get_saved_server_settings(server: SavedServer, config_url: str) -> dict[str, str]:
    """Return the settings that `server` overrides. Neither its key nor config.toml's moves to another URL."""
    overrides = {"llm_url": server.url, "llm_model": server.model}
    if not server.has_url(str(_normalize_string(unquote_path(os.environ.get(ENV_PREFIX + "LLM_URL") or server.url)))):
        return overrides
    if not server.has_url(config_url):
        overrides |= {"llm_key": "", "llm_strong_model": ""}
    return overrides | ({"llm_key": server.key.get_secret_value()} if server.key else {})


def load_settings(**options: Any) -> Settings:
    """Entries of `options` that are None or are not `Settings` fields are ignored."""
    config_file = list_toml_files(get_data_directory()).get("config")
    merged = read_toml(config_file) if config_file else {}
    settings = validate_model(Settings, merged, config_file)
    variable_names = [name for name in Settings.model_fields if name not in CONFIG_TABLES]
    if saved_server := load_saved_server():
        if not (os.environ.get(ENV_PREFIX + "LLM_URL") or saved_server.has_url(settings.llm_url)):
            variable_names.remove("llm_key")  # otherwise the page could send the owner's key to any URL
        merged |= _get_saved_server_settings(saved_server, settings.llm_url)
        settings = validate_model(Settings, merged, get_saved_server_path())
    for name in Settings.model_fields:
        env_name = ENV_PREFIX + name.upper()
        if options.get(name) is not None:
            merged[name], source = options[name], f"--{name.replace('_', '-')}"
        elif name in variable_names and os.environ.get(env_name):
            merged[name], source = unquote_path(os.environ[env_name]), env_name
        else:
            continue
        settings = validate_model(Settings, merged, source)
    return settings
