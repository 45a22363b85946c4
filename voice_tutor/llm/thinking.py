"""Finds the request fields that disable a model's thinking, which differ between servers."""

import re
from typing import Any

RequestFields = dict[str, Any]

NO_EFFORT: RequestFields = {"reasoning_effort": "none"}  # Ollama, OpenAI
TEMPLATE_ARGUMENT: RequestFields = {"chat_template_kwargs": {"enable_thinking": False}}  # llama.cpp, vLLM
THINKING_TYPE: RequestFields = {"thinking": {"type": "disabled"}}  # DeepSeek
THINKING_FLAG: RequestFields = {"enable_thinking": False}  # Alibaba's Model Studio
LOW_EFFORT: RequestFields = {"reasoning_effort": "low"}  # for a model that always thinks
# Tried in this order, one at a time: DeepSeek rejects `thinking` together with `reasoning_effort`.
ALTERNATIVES = THINKING_TYPE, THINKING_FLAG, NO_EFFORT, TEMPLATE_ARGUMENT, LOW_EFFORT
FIELDS_BY_DOMAIN = {
    ".openai.com": NO_EFFORT,
    ".openai.azure.com": NO_EFFORT,
    ".deepseek.com": THINKING_TYPE,
    ".aliyuncs.com": THINKING_FLAG,
}
NEXT_EFFORT = {"none": "minimal", "minimal": "low"}
REJECTION_PATTERNS = {
    "chat_template_kwargs": r"chat_template_kwargs",
    "reasoning_effort": r"reasoning(?!_content)|\bthink",
    "thinking": r"thinking(?! mode must)",
    "enable_thinking": r"thinking",
}


class ThinkingSwitch:
    """`fields` is the current candidate. Each method takes `sent_fields`, since requests run concurrently."""

    def __init__(self, host: str, extra_body: RequestFields) -> None:
        """No field is chosen automatically if `extra_body` controls thinking."""
        is_configured = extra_body.keys() & {"reasoning_effort", "reasoning", "thinking", "enable_thinking"} or (
            extra_body.get("chat_template_kwargs") == {"enable_thinking": True}
        )
        known_fields = (fields for domain, fields in FIELDS_BY_DOMAIN.items() if host.endswith(domain))
        self.fields = {} if is_configured else next(known_fields, NO_EFFORT | TEMPLATE_ARGUMENT)
        self._untried = [] if is_configured else list(ALTERNATIVES)

    def handle_rejection(self, sent_fields: RequestFields, message: str) -> bool:
        """Replace the field of `sent_fields` that the error `message` names. Return False if it names none."""
        names = (name for name, pattern in REJECTION_PATTERNS.items() if re.search(pattern, message))
        if not (name := next((name for name in names if name in sent_fields), None)):
            return False
        if sent_fields == self.fields:
            value = sent_fields[name]
            self._untried = [fields for fields in self._untried if fields != {name: value}]
            self.fields = {key: sent_fields[key] for key in sent_fields.keys() - {name}}
            if name == "reasoning_effort" and value in NEXT_EFFORT and re.search(r"value|variant|one of", message):
                self.fields |= {name: NEXT_EFFORT[value]}
        return True

    def handle_thinking(self, sent_fields: RequestFields) -> bool:
        """Select another candidate, as the model thought despite `sent_fields`. Return False if none is left."""
        if sent_fields != self.fields:
            return True
        self._untried = [fields for fields in self._untried if not fields.items() <= sent_fields.items()]
        if not self._untried:
            return False
        self.fields = self._untried.pop(0)
        return True
