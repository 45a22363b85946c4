"""Mock handlers that imitate real servers, from their documentation and reported error messages.

Each one looks up a price with a tool, if the request lets it, and then replies.
"""

import select
import time

from tests.support.mock_llm import build_reply_json


def send_tool_call_or_reply(request, can_call_tools=True):
    if can_call_tools and "tools" in request.body and not request.tool_results:
        return request.send_tool_call("price", '{"item": "breakfast"}')
    return request.stream_completion(build_reply_json())


def send_only_reasoning(request, field_name="reasoning", interval_s=0):
    request.start_stream()
    request.send_reasoning(field_name, 40, interval_s)
    request.finish_stream("length")


def imitate_ollama(request):
    if request.body.get("reasoning_effort") != "none":
        return send_only_reasoning(request)
    return send_tool_call_or_reply(request, "response_format" not in request.body)


def imitate_vllm(request):
    if request.body.get("reasoning_effort", "low") not in ("low", "medium", "high"):
        return request.send_api_error(400, "('body', 'reasoning_effort'): Input should be 'low', 'medium' or 'high'")
    if request.body.get("chat_template_kwargs") != {"enable_thinking": False}:
        return send_only_reasoning(request)
    return send_tool_call_or_reply(request, "response_format" not in request.body)


def imitate_deepseek(request):
    if request.body.get("response_format", {}).get("type") == "json_schema":
        return request.send_api_error(400, "This response_format type is unavailable now")
    if request.body.get("thinking") != {"type": "disabled"}:
        return send_only_reasoning(request, "reasoning_content")
    if "reasoning_effort" in request.body:
        return request.send_api_error(400, "thinking options type cannot be disabled when reasoning_effort is set")
    return send_tool_call_or_reply(request)


def imitate_thinking_deepseek(request):
    """Always think, and require `reasoning_content` in each assistant message."""
    messages = request.body["messages"]
    if any(message["role"] == "assistant" and "reasoning_content" not in message for message in messages):
        message = "The `reasoning_content` in the thinking mode must be passed back to the API."
        return request.send_api_error(400, message)
    if request.tool_results:
        return request.stream_completion(build_reply_json())
    return request.send_tool_call("price", '{"item": "breakfast"}', has_reasoning=True)


def imitate_model_studio(request):
    if request.body.get("enable_thinking") is not False:
        return send_only_reasoning(request, "reasoning_content")
    return send_tool_call_or_reply(request)


def make_openai_handler(supported_efforts):
    """Return a handler for a model that accepts `supported_efforts`. If they include "none", tools require it."""

    def handle_request(request):
        body, effort = request.body, request.body.get("reasoning_effort")
        if unknown_names := body.keys() & {"chat_template_kwargs", "thinking", "enable_thinking"}:
            return request.send_api_error(400, f"Unknown parameter: '{unknown_names.pop()}'.")
        if effort and not supported_efforts:
            return request.send_api_error(400, "Unrecognized request argument supplied: reasoning_effort")
        if effort and effort not in supported_efforts:
            message = f"Unsupported value: 'reasoning_effort' does not support '{effort}' with this model."
            return request.send_api_error(400, message)
        if supported_efforts and "max_tokens" in body:
            return request.send_api_error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "none" in supported_efforts and effort != "none" and "tools" in body:
            message = "Function tools with reasoning_effort are not supported for mock in /v1/chat/completions."
            return request.send_api_error(400, message)
        return send_tool_call_or_reply(request)

    return handle_request


def reject_unknown_fields_without_name(request):
    if request.body.keys() & {"reasoning_effort", "chat_template_kwargs"}:
        return request.send_api_error(422, "Invalid request.")
    return send_tool_call_or_reply(request)


def make_tool_rejecting_handler(status, message):
    def handle_request(request):
        if "tools" in request.body:
            return request.send_api_error(status, message)
        return send_tool_call_or_reply(request)

    return handle_request


def make_cold_model_handler(load_s):
    """Return a handler that loads for `load_s` and, as Ollama does, aborts if the client disconnects."""
    is_loaded = False

    def handle_request(request):
        nonlocal is_loaded
        loaded_at = time.monotonic() + load_s
        while not is_loaded and time.monotonic() < loaded_at:
            if select.select([request.connection], [], [], 0.02)[0]:
                return
        is_loaded = True
        request.stream_completion(build_reply_json())

    return handle_request


SERVER_HANDLERS = {
    "Ollama": imitate_ollama,
    "vLLM": imitate_vllm,
    "DeepSeek": imitate_deepseek,
    "DeepSeek, always thinking": imitate_thinking_deepseek,
    "Model Studio": imitate_model_studio,
    "OpenAI, optional reasoning": make_openai_handler(["none", "low"]),
    "OpenAI, required reasoning": make_openai_handler(["minimal", "low"]),
    "OpenAI, no reasoning": make_openai_handler([]),
    "unnamed rejection": reject_unknown_fields_without_name,
}
