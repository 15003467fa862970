"""Hold a whole conversation with `nano serve` through each official SDK. Usage: sdks.py NANO

The SDKs validate every body and event against their types, and assemble the streams themselves.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anthropic
import openai

Json = dict[str, Any]
Turn = tuple[str, list[Json], str]
"""A reply's text, its calls as a cassette writes them, and why it ended."""

TURNS: list[Json] = [
    {
        "text": 'Two at once: "é" 😀\n',
        "calls": [
            {"tool": "Read", "input": {"file_path": "a\nb", "limit": 3}},
            {"tool": "LS", "input": {}},
        ],
    },
    {"calls": [{"tool": "Bash", "input": {"command": "ls", "more": [1.5, None, {"é": True}]}}]},
    {"text": "Done."},
    {"text": "Cut sho", "finish": "max_tokens"},
]
CLIENT: Json = {"api_key": "dummy", "max_retries": 0, "_strict_response_validation": True}
GO_ON = {"role": "user", "content": "Go on."}


def messages(url: str, history: list[Any], streamed: bool) -> Turn:
    api = anthropic.Anthropic(base_url=url, **CLIENT).messages
    request: Json = {"model": "any", "max_tokens": 100, "messages": history}
    if streamed:
        with api.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = api.create(**request)
    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens > 0
    uses = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": "ok"} for use in uses]
    history.append({"role": "assistant", "content": reply.content})
    history.append({"role": "user", "content": results} if uses else GO_ON)
    text = "".join(block.text for block in reply.content if block.type == "text")
    return text, [{"tool": use.name, "input": use.input} for use in uses], str(reply.stop_reason)


def responses(url: str, history: list[Any], streamed: bool) -> Turn:
    api = openai.OpenAI(base_url=f"{url}/v1", **CLIENT).responses
    request: Json = {"model": "any", "input": history, "store": False}
    if streamed:
        with api.stream(**request) as stream:
            events = list(stream)
        reply = events[-1].response
        pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(pieces) == reply.output_text
    else:
        reply = api.create(**request)
    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens > 0
    uses = [item for item in reply.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": u.call_id, "output": "ok"} for u in uses]
    history.extend([*reply.output, *(results or [GO_ON])])
    calls = [{"tool": use.name, "input": json.loads(use.arguments)} for use in uses]
    cut = reply.incomplete_details
    return reply.output_text, calls, cut.reason if cut else reply.status


def chat(url: str, history: list[Any], streamed: bool) -> Turn:
    api = openai.OpenAI(base_url=f"{url}/v1", **CLIENT).chat.completions
    request: Json = {"model": "any", "messages": history}
    if streamed:
        with api.stream(**request, stream_options={"include_usage": True}) as stream:
            reply = stream.until_done().current_completion_snapshot
    else:
        reply = api.create(**request)
    assert reply.usage.prompt_tokens > 0 and reply.usage.completion_tokens > 0
    choice = reply.choices[0]
    uses = choice.message.tool_calls or []
    results = [{"role": "tool", "tool_call_id": use.id, "content": "ok"} for use in uses]
    history.extend([choice.message, *(results or [GO_ON])])
    calls = [{"tool": u.function.name, "input": json.loads(u.function.arguments)} for u in uses]
    return choice.message.content or "", calls, choice.finish_reason


def converse(url: str, ask: Callable[[str, list[Any], bool], Turn], endings: list[str]) -> None:
    for streamed in (False, True):
        history: list[Any] = [{"role": "user", "content": "Start."}]
        for turn, ending in zip(TURNS, endings, strict=True):
            expected = (turn.get("text", ""), turn.get("calls", []), ending)
            answered = ask(url, history, streamed)
            assert answered == expected, f"{answered} is not {expected}"
        try:
            ask(url, history, streamed)
        except (anthropic.BadRequestError, openai.BadRequestError) as error:
            assert "the cassette ran out" in error.message
        else:
            raise AssertionError("a turn was served past the end of the cassette")
        print(f"ok {ask.__name__}, {'streamed' if streamed else 'plain'}")


def main(nano: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cassette = json.dumps({"turns": TURNS}, ensure_ascii=False)
        Path(folder, "cassette.yaml").write_text(cassette, encoding="utf-8")
        with subprocess.Popen([nano, "serve", folder], stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                url = server.stdout.readline().strip()
                assert url.startswith("http://127.0.0.1:"), "nano serve printed no URL"
                converse(url, messages, ["tool_use", "tool_use", "end_turn", "max_tokens"])
                converse(url, responses, ["completed"] * 3 + ["max_output_tokens"])
                converse(url, chat, ["tool_calls", "tool_calls", "stop", "length"])
            finally:
                server.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
