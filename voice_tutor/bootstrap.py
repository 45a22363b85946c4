"""Builds the text models and the `LlmRouter` from settings. Imports `openai` only if an LLM is configured."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from voice_tutor.config import Settings, get_models_directory, get_saved_server_path, list_llm_variables
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.nlp.text_models import TextModels

if TYPE_CHECKING:
    from voice_tutor.llm.router import LlmRouter


def load_text_models() -> TextModels:
    return TextModels.from_store(ModelStore(get_models_directory()), load_prompt_file("safety"))


def print_warning(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def create_llm_router(settings: Settings, on_warning: Callable[[str], None] = print_warning) -> LlmRouter | None:
    url, model = settings.llm_url, settings.llm_model
    if not (url and model):
        if url or model:
            missing_variable = "VOICE_TUTOR_LLM_MODEL" if url else "VOICE_TUTOR_LLM_URL"
            on_warning(f"A language model needs both a URL and a name, so none is used.\nSet {missing_variable}.")
        return None
    # `openai` would send the keys and headers in OPENAI_* variables to any endpoint.
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        del os.environ[name]
    from voice_tutor.llm.client import LlmClient, SettingNames
    from voice_tutor.llm.prompts import PromptTemplates
    from voice_tutor.llm.router import LlmRouter

    setting_names = SettingNames()
    if get_saved_server_path().exists():
        page_names = [f"the {label} on the teacher's page" for label in ("URL", "model", "key")]
        setting_names = SettingNames(
            *(
                name if name in list_llm_variables() else page_name
                for name, page_name in zip(setting_names, page_names, strict=True)
            )
        )

    def create_client(name: str) -> LlmClient:
        return LlmClient(
            url, name, settings.llm_key.get_secret_value().strip(), settings.llm, on_warning, setting_names
        )

    strong_client = create_client(settings.llm_strong_model) if settings.llm_strong_model else None
    return LlmRouter(create_client(model), strong_client, PromptTemplates(**load_prompt_file("coach")), settings.llm)
