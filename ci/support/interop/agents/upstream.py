"""A scripted model API on loopback, for real agents. It shares no code with nano."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

KEY = "sk-dummy-upstream-0123456789"
SUBAGENT_PROMPT = "Repair sum.sh for me."
SUMMARY_SIGNS = ("create a detailed summary of", '\\"request_kind\\":\\"compaction\\"')


@dataclass
class Call:
    tool: str
    input: Json | str
    """Text is for a tool of the Responses API that takes no JSON."""
    namespace: str | None = None


@dataclass
class Turn:
    calls: list[Call] = field(default_factory=list)
    input_tokens: int = 1000
    status: int = 200
    delay: float = 0
    reaction: Callable[[str], Call] | None = None
    """Makes the turn's call from the text of the request."""


@dataclass
class Script:
    """The turns of the main loop and of a subagent. After them, every reply is `Done.`."""

    main: list[Turn]
    subagent: list[Turn] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)
    """The body of each request so far."""
    played: Counter[bool] = field(default_factory=Counter)

    def next_turn(self, is_subagent: bool) -> Turn:
        turns = self.subagent if is_subagent else self.main
        number = self.played[is_subagent]
        turn = turns[number] if number < len(turns) else Turn()
        self.played[is_subagent] += turn.status == 200
        return turn


def anthropic(turn: Turn, number: int) -> tuple[Json, list[Json]]:
    """Returns the whole reply, and its events."""
    blocks: list[Json] = [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": it.tool, "input": it.input}
        for index, it in enumerate(turn.calls)
    ] or [{"type": "text", "text": "Done."}]
    usage = {"input_tokens": turn.input_tokens, "output_tokens": 10}
    start = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "usage": usage,
    }
    end = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    events: list[Json] = [{"type": "message_start", "message": start | {"content": []}}]
    for index, block in enumerate(blocks):
        if turn.calls:
            empty: Json = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            empty = block | {"text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return start | end | {"content": blocks}, events


def responses(turn: Turn, number: int) -> tuple[Json, list[Json]]:
    items: list[Json] = []
    for index, call in enumerate(turn.calls):
        item: Json = {
            "id": f"fc_{number}_{index}",
            "call_id": f"call_{number}_{index}",
            "name": call.tool,
        }
        if isinstance(call.input, str):
            item |= {"type": "custom_tool_call", "input": call.input}
        else:
            item |= {
                "type": "function_call",
                "arguments": json.dumps(call.input),
                "status": "completed",
            }
        items.append(item | ({"namespace": call.namespace} if call.namespace else {}))
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    items = items or [
        {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
    ]
    usage = {
        "input_tokens": turn.input_tokens,
        "output_tokens": 10,
        "total_tokens": turn.input_tokens + 10,
    }
    whole = {"id": f"resp_{number}", "status": "completed", "output": items, "usage": usage}
    events: list[Json] = [
        {"type": f"response.output_item.{step}", "output_index": index, "item": item}
        for index, item in enumerate(items)
        for step in ("added", "done")
    ]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def gemini(turn: Turn, _number: int) -> tuple[Json, list[Json]]:
    calls: list[Json] = [{"functionCall": {"name": it.tool, "args": it.input}} for it in turn.calls]
    content = {"role": "model", "parts": calls or [{"text": "Done."}]}
    whole = {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": turn.input_tokens, "candidatesTokenCount": 10},
    }
    return whole, [whole]


@contextmanager
def serve(script: Script) -> Iterator[str]:
    """Serves the script, and gives its URL."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

        def send(self, status: int, content_type: str, body: str) -> None:
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

        def do_POST(self) -> None:
            text = self.rfile.read(int(self.headers["content-length"])).decode()
            body = json.loads(text)
            is_summary = any(sign in text for sign in SUMMARY_SIGNS)
            with lock:
                script.requests.append(text)
                number = len(script.requests)
                opening = json.dumps(body.get("messages", [])[:1])
                # A subagent of Codex starts with its parent's history.
                is_subagent = (
                    SUBAGENT_PROMPT in opening or "x-codex-parent-thread-id" in self.headers
                )
                turn = Turn() if is_summary else script.next_turn(is_subagent)
            time.sleep(turn.delay)
            if turn.reaction:
                turn = Turn([turn.reaction(text)])
            status = turn.status if KEY in str(self.headers) else 401
            if status != 200:
                error = {
                    "type": "error",
                    "error": {"type": "api_error", "message": "Scripted error."},
                }
                return self.send(status, "application/json", json.dumps(error))
            write = (
                anthropic
                if "/messages" in self.path
                else responses
                if "/responses" in self.path
                else gemini
            )
            whole, events = write(turn, number)
            if not (body.get("stream") or "alt=sse" in self.path):
                return self.send(200, "application/json", json.dumps(whole))
            names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
            frames = (
                f"{name}data: {json.dumps(event)}\n\n"
                for name, event in zip(names, events, strict=True)
            )
            return self.send(200, "text/event-stream", "".join(frames))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
