"""Mock LLM handlers for server failures and for differences between compatible APIs."""

import json

from tests.support.mock_llm import API_KEY, DEFAULT_REPLY, build_reply_json, make_reply_handler

REJECTED_REPLY = "That sounds splendid."


def send_truncated_stream(request):
    request.start_stream()
    request.send_text_chunks(build_reply_json(REJECTED_REPLY)[:-12])


def send_truncated_prose(request):
    request.start_stream()
    request.send_text_chunks(f"{REJECTED_REPLY} And the")


def send_stream_error(request):
    request.start_stream()
    request.send_event({"error": {"message": "overloaded"}})


def send_malformed_chunks(request):
    request.start_stream()
    for data in {"choices": [None]}, [1], "text":
        request.send_event(data)


def send_endless_tool_calls(request):
    request.send_tool_call("price", json.dumps({"item": f"thing {len(request.tool_results)}"}))


FAULT_HANDLERS = {
    "401": lambda exchange: exchange.send_api_error(401, f"Incorrect API key provided: {API_KEY}"),
    "404": lambda exchange: exchange.send_api_error(404, "The model `mock` does not exist"),
    "400": lambda exchange: exchange.send_api_error(400, "Unrecognized request argument"),
    "429": lambda exchange: exchange.send_api_error(429, "Slow down", retry_after="20"),
    "500": lambda exchange: exchange.send_api_error(500, "Oops"),
    "redirect": lambda exchange: exchange.send_body(307, "", location="/elsewhere"),
    "html": lambda exchange: exchange.send_body(200, "<html><p>Please sign in.</p></html>", "text/html"),
    "empty choices": lambda exchange: exchange.send_body(200, {"choices": []}),
    "error with 200": lambda exchange: exchange.send_body(200, {"error": {"message": "No credit."}}),
    "error in the stream": send_stream_error,
    "odd chunks": send_malformed_chunks,
    "cut json": lambda exchange: exchange.stream_completion(build_reply_json(REJECTED_REPLY)[:-12], "length"),
    "cut stream": send_truncated_stream,
    "cut prose": send_truncated_prose,
    "keep-alives": lambda exchange: exchange.send_keep_alives(),
    "overflow": lambda exchange: exchange.send_api_error(400, "This model's maximum context length is 8 tokens"),
    "endless thinking": lambda exchange: exchange.stream_completion(f"<think>{REJECTED_REPLY}", "length"),
    "repeated tool": lambda exchange: exchange.send_tool_call("booking", "{}"),
    "endless tools": send_endless_tool_calls,
    "another shape": lambda exchange: exchange.stream_completion(
        json.dumps({"coach_reply": REJECTED_REPLY, "student_analysis": 5})
    ),
    "another scene": make_reply_handler("Very well. Put your passport on the scanner and open your suitcase."),
    "too long": make_reply_handler("We have a lovely room. " * 30),
    "both parts": lambda exchange: exchange.stream_completion(f"Receptionist: {REJECTED_REPLY}\nGuest: Thank you."),
    "markup": make_reply_handler("<b>Welcome</b> to [HOTEL]."),
    "bad English": make_reply_handler("We has two nice room for you."),
}


def make_field_rejecting_handler(field, message):
    """Return a handler that responds with HTTP 400 if the request options contain `field`."""

    def handle_request(request):
        if field in json.dumps(request.body | {"messages": ""}):
            return request.send_api_error(400, message)
        return request.stream_completion(build_reply_json())

    return handle_request


def send_unstreamed_reply(request):
    request.send_body(200, {"choices": [{"message": {"content": build_reply_json()}, "finish_reason": "stop"}]})


def send_reply_field_early(request):
    data = json.loads(build_reply_json())
    key_order = "student_analysis", "coach_reply", "teaching_action", "scene_completed"
    request.stream_completion(json.dumps({key: data[key] for key in key_order}, indent=2))


DIALECT_HANDLERS = {
    "json_schema": make_field_rejecting_handler("json_schema", "This response_format type is unavailable now"),
    "any format": make_field_rejecting_handler("response_format", "response_format is not supported"),
    "max_tokens": make_field_rejecting_handler('"max_tokens"', "Unsupported parameter: 'max_tokens'."),
    "usage": make_field_rejecting_handler("stream_options", "Extra inputs are not permitted: stream_options"),
    "tools": make_field_rejecting_handler('"tools"', "smollm2 does not support tools"),
    "thinking": lambda exchange: exchange.stream_completion(
        f'<think>Hm. {{"a": 1}} {REJECTED_REPLY}</think>\n{build_reply_json()}'
    ),
    "thinking, no opening tag": lambda exchange: exchange.stream_completion(
        f"{REJECTED_REPLY}\n</think>\n{build_reply_json()}"
    ),
    "a fence": lambda exchange: exchange.stream_completion(f"Here it is:\n```json\n{build_reply_json()}\n```"),
    "prose": lambda exchange: exchange.stream_completion(f"Receptionist: {DEFAULT_REPLY}"),
    "no streaming": send_unstreamed_reply,
    "words before advice": send_reply_field_early,
}
