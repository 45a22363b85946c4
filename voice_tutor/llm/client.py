"""Streaming client for one model on an OpenAI-compatible server. Failures raise `LlmError`."""

import copy
import re
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, NamedTuple, Self

import httpx2
import openai

from voice_tutor.domain.config_sections import LlmConfig
from voice_tutor.errors import UserError
from voice_tutor.llm import hosts, response_parser
from voice_tutor.llm.completion import Completion as Completion
from voice_tutor.llm.dialect import Dialect
from voice_tutor.llm.errors import CircuitBreaker, LlmError
from voice_tutor.llm.prompts import Message
from voice_tutor.llm.redaction import redact_personal_data
from voice_tutor.llm.thinking import RequestFields
from voice_tutor.llm.warm_up import WarmUp

CLEARTEXT_HINT = "Use https://, or the server's address on your own network, or no key."
THINKING_HINT = (
    "Choose a model whose thinking can be turned off, or do so with `extra_body` under [llm] in config.toml."
)
SLOW_HINT = "Use a smaller model or a faster server, or raise `deadline_s` under [llm] in config.toml."
LOADING_HINT = "Its server may still be loading it. It is used as soon as it answers in time."
CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context.?(length|size|window|limit)|too (long|large|many tokens)|maximum context"
    r"|input length|reduce the length|max_model_len"
)
UNKNOWN_MODEL_PATTERN = re.compile(r"model.{0,80}(not.?found|not exist|unknown)|(invalid|unknown|no such) model")
KEEP_ALIVE_S = 90  # longer than a turn, so that a reply needs no new handshake
MAX_DIALECT_ATTEMPTS = 16
WARM_UP_MESSAGES: list[Message] = [{"role": "user", "content": 'Answer with the json {"advice": "Hello."}'}]


class SettingNames(NamedTuple):
    """How error hints refer to each setting."""

    url: str = "VOICE_TUTOR_LLM_URL"
    model: str = "VOICE_TUTOR_LLM_MODEL"
    key: str = "VOICE_TUTOR_LLM_KEY"


class _ThinkingDetectedError(Exception):
    """The model has started to think, and another thinking switch remains to be tried."""


class LlmClient:
    def __init__(
        self,
        url: str,
        model: str,
        api_key: str,
        config: LlmConfig,
        on_warning: Callable[[str], None],
        setting_names: SettingNames | None = None,
    ) -> None:
        self.model, self.api_key, self._config = model, api_key, config
        self._names = setting_names or SettingNames()
        self._url_hint = f"Check {self._names.url}. It starts with http:// or https:// and usually ends in /v1."
        self._base_url = hosts.parse_base_url(url)
        address = self._base_url.netloc.decode() if self._base_url else "that address"
        self.description = f"The language model '{model}' at {address}"
        self.circuit_breaker = CircuitBreaker(config, on_warning, diagnose_timeout=self._diagnose_timeout)
        self.dialect = Dialect(
            self._base_url.host if self._base_url else "",
            config.extra_body,
            lambda error: self.circuit_breaker.warn_once(f"{self.description} {error}.", error.hint),
        )
        self.last_completion = Completion()  # of the latest request, which may be in progress
        self._warm_up = WarmUp(self._send_warm_up_request)
        self._openai_client = _create_openai_client(self._base_url, api_key)

    def copy_with_new_connections(self) -> Self:
        """Return a client for another event loop. It shares `dialect` and `circuit_breaker`, and must be closed."""
        client = copy.copy(self)
        client._openai_client = _create_openai_client(self._base_url, self.api_key)
        return client

    async def aclose(self) -> None:
        if self._openai_client:
            await self._openai_client.close()

    def start_warm_up(self) -> None:
        """Have an idle local server load the model, in the background. A hosted service would only charge for it."""
        if self._base_url and hosts.is_local_host(self._base_url.host):
            self._warm_up.start_if_idle()

    async def load_model(self) -> None:
        """Complete a minimal request, which also negotiates `dialect`."""
        await self._negotiate_request(WARM_UP_MESSAGES, response_parser.SUMMARY_SCHEMA, [], Completion())

    async def _send_warm_up_request(self) -> None:
        async with aclosing(self.copy_with_new_connections()) as client:
            await client.load_model()
        self.circuit_breaker.reset_after_load()

    def _diagnose_timeout(self) -> LlmError:
        """Return the cause of a missed deadline, and start a warm-up if the model may be unloaded."""
        if self.last_completion.has_reasoning:
            return LlmError("timeout", "is too slow, because it thinks before it answers", THINKING_HINT)
        if not self.last_completion.chunk_count:
            self._warm_up.start_after_timeout()
        hint = LOADING_HINT if self._warm_up.is_running else SLOW_HINT
        return LlmError("timeout", f"is too slow: it gave no reply in {self._config.deadline_s:g} s", hint)

    async def stream_completion(
        self,
        messages: list[Message],
        schema: Message,
        tools: list[Message],
        completion: Completion,
        on_text: Callable[[Completion], None] = lambda _: None,
        max_tokens: int | None = None,
    ) -> None:
        """Stream into `completion`. Callers set the deadline: keep-alives defeat read timeouts."""
        self.last_completion = completion
        try:
            await self._negotiate_request(messages, schema, tools, completion, on_text, max_tokens)
        finally:
            if completion.chunk_count:
                self._warm_up.record_response()
        has_answer = completion.tool_calls or response_parser.strip_reasoning(completion.text)
        if completion.has_reasoning and not has_answer:
            raise LlmError("reply", "thinks before it answers, and used all its tokens on that", THINKING_HINT)

    def _get_openai_client(self) -> openai.AsyncOpenAI:
        """Raise `LlmError` if the settings allow no request."""
        if not (self._base_url and self._openai_client):
            raise LlmError("configuration", "cannot be called, as that is no URL", self._url_hint)
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise LlmError("configuration", "cannot be sent that key's characters", f"Check {self._names.key}.")
        if hosts.exposes_credentials(self._base_url, self.api_key):
            raise LlmError("configuration", "is not called, as the key would be sent unencrypted", CLEARTEXT_HINT)
        return self._openai_client

    async def _negotiate_request(
        self,
        messages: list[Message],
        schema: Message,
        tools: list[Message],
        completion: Completion,
        on_text: Callable[[Completion], None] = lambda _: None,
        max_tokens: int | None = None,
    ) -> None:
        """Repeat the request, with one change to `dialect` each time, until the server accepts it."""
        switch, omits_switch = self.dialect.thinking_switch, False
        for _ in range(MAX_DIALECT_ATTEMPTS):
            thinking_fields = {} if omits_switch else switch.fields
            request = self.dialect.build_request(
                messages, schema, tools, max_tokens or self._config.reply_tokens, thinking_fields
            )
            try:
                await self._send_request(request, thinking_fields, omits_switch, completion, on_text)
            except _ThinkingDetectedError:
                vars(completion).update(vars(Completion()))
                omits_switch = False
            except openai.APIStatusError as error:
                llm_error = self._classify_status_error(error, request, thinking_fields)
                if llm_error and not (llm_error.category == "reply" and thinking_fields):
                    raise llm_error from error
                omits_switch |= bool(llm_error)  # some servers do not name the field that they reject
            else:
                if completion.finish_reason == "stop" and not completion.tool_calls:
                    self.dialect.check_reply_format(request, schema, completion.text)
                return
        raise LlmError("reply", f"refused {MAX_DIALECT_ATTEMPTS} forms of the request")

    async def _send_request(
        self,
        request: RequestFields,
        thinking_fields: RequestFields,
        omits_switch: bool,
        completion: Completion,
        on_text: Callable[[Completion], None],
    ) -> None:
        switch, has_handled_thinking = self.dialect.thinking_switch, False

        def on_chunk(completion: Completion) -> None:
            nonlocal has_handled_thinking
            if completion.has_visible_reasoning and not has_handled_thinking:
                has_handled_thinking = True
                # Text that `on_text` has received cannot be retracted, so only the next request changes then.
                if switch.handle_thinking(thinking_fields) and not completion.text:
                    raise _ThinkingDetectedError
            on_text(completion)

        try:
            stream = await self._get_openai_client().chat.completions.create(model=self.model, stream=True, **request)
            if omits_switch:
                switch.fields = {}
            await self._read_response(stream, completion, on_chunk)
        except openai.APIStatusError:
            raise
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ProxyError):
                hint = f"Check that its server is running, and {self._names.url}."
                raise LlmError("transient", "cannot be reached", hint) from error
            raise LlmError("transient", "broke off") from error
        except openai.APIError as error:
            is_overflow = CONTEXT_OVERFLOW_PATTERN.search(error.message.lower())
            raise LlmError("overflow" if is_overflow else "transient", self._format_error_message(error)) from error
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise LlmError("transient", "sent something that is no completion") from error

    async def _read_response(
        self, stream: openai.AsyncStream[Any], completion: Completion, on_chunk: Callable[[Completion], None]
    ) -> None:
        async with stream:
            content_type = stream.response.headers.get("content-type", "")
            if "html" in content_type:
                raise LlmError("transient", "answered with a web page", self._url_hint)
            if content_type.startswith("application/json"):  # non-streaming server
                await stream.response.aread()
                completion.add_chunk(stream.response.json())
                on_chunk(completion)
                return
            async for chunk in stream:
                completion.add_chunk(chunk.to_dict(warnings=False))
                on_chunk(completion)

    def _format_error_message(self, error: openai.APIError) -> str:
        """`error.message` holds the `repr` of the response body, in which the key may be escaped."""
        message = redact_personal_data(error.message, repr(self.api_key)[1:-1])
        return str(redact_personal_data(message, self.api_key))[:200]

    def _classify_status_error(
        self, error: openai.APIStatusError, request: RequestFields, thinking_fields: RequestFields
    ) -> LlmError | None:
        """Map `error` to an `LlmError`, or adapt `dialect` to it and return None."""
        status, message = error.status_code, error.message.lower()
        if UNKNOWN_MODEL_PATTERN.search(message):
            return LlmError("configuration", "is not known there", f"Check {self._names.model}.")
        if status in (401, 403):
            return LlmError("configuration", f"refused the key ({status})", f"Check {self._names.key}.")
        if status == 402 or "insufficient_quota" in message:
            return LlmError("configuration", "has no credit left", "Top up the account.")
        if status == 413 or (status != 429 and CONTEXT_OVERFLOW_PATTERN.search(message)):
            return LlmError("overflow", "has no room for the prompt")
        is_web_page = "html" in error.response.headers.get("content-type", "")
        if not is_web_page and self.dialect.handle_rejection(request, thinking_fields, status, message):
            return None
        if status in (404, 405) or status < 400:
            return LlmError("configuration", f"is not at that address ({status})", self._url_hint)
        if status in (408, 409, 429) or status >= 500:
            retry_after = error.response.headers.get("retry-after", "")
            retry_after_s = min(int(retry_after), 600) if re.fullmatch(r"[0-9]{1,9}", retry_after) else 0
            return LlmError("transient", f"is busy or at fault ({status})", retry_after_s=retry_after_s)
        hint = "See `voice-tutor traces`, and check `extra_body` under [llm] in config.toml."
        return LlmError("reply", f"refused the request ({status}: {self._format_error_message(error)!r})", hint)


def _create_openai_client(base_url: httpx2.URL | None, api_key: str) -> openai.AsyncOpenAI | None:
    if not base_url:
        return None
    limits = httpx2.Limits(keepalive_expiry=KEEP_ALIVE_S)
    try:
        # An explicit transport disables the system proxy and, unlike `trust_env`, keeps SSL_CERT_FILE.
        transport = httpx2.AsyncHTTPTransport(limits=limits) if hosts.is_local_host(base_url.host) else None
        http_client = httpx2.AsyncClient(transport=transport, limits=limits)
    except (ValueError, httpx2.InvalidURL) as error:
        raise UserError(
            "ALL_PROXY or HTTPS_PROXY holds an address that cannot be used.\n"
            "Begin it with http:// or socks5://, or unset it."
        ) from error
    client = openai.AsyncOpenAI(
        base_url=base_url, api_key=api_key or "none", max_retries=0, timeout=None, http_client=http_client
    )
    _ = client.chat.completions  # trigger lazy imports early
    return client
