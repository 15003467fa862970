"""A Messages API on loopback that plays the script in each prompt, and often fails."""

import json
import random
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A script uses this to make the API refuse it permanently.
REFUSE = "refuse"
FAULTS = {"cut": 4, "stream error": 2, "429": 1, "529": 2, "hang up": 1, "none": 90}


class Model(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.random, self.lock = random.Random(seed), threading.Lock()
        self.faults: Counter[str] = Counter()

    def draw_fault(self) -> str:
        with self.lock:
            [fault] = self.random.choices(list(FAULTS), list(FAULTS.values()))
            self.faults[fault] += 1
            return fault

    def handle_error(self, request: object, client_address: object) -> None:
        """A killed nano leaves requests half sent."""


def error(kind: str) -> dict[str, object]:
    return {"type": "error", "error": {"type": kind, "message": "scripted"}}


def stream(command: str | None, turn: int) -> list[dict[str, object]]:
    if command is None:
        block: dict[str, object] = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "Done."}
    else:
        block = {"type": "tool_use", "id": f"call_{turn}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    stop = {"stop_reason": "end_turn" if command is None else "tool_use"}
    return [
        {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        script, turn = json.loads(messages[0]["content"][0]["text"]), len(messages) // 2
        command = script[turn] if turn < len(script) else None
        if command == REFUSE:
            return self.answer(400, json.dumps(error("invalid_request_error")))
        events = stream(command, turn)
        match fault := self.server.draw_fault():
            case "hang up":
                return None
            case "429" | "529":
                kind = "rate_limit_error" if fault == "429" else "overloaded_error"
                return self.answer(int(fault), json.dumps(error(kind)))
            # Both come after a whole call, which must not run.
            case "cut":
                del events[4:]
            case "stream error":
                events[4:] = [error("overloaded_error")]
        self.answer(200, "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))

    def answer(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header(
            "content-type", "text/event-stream" if status == 200 else "application/json"
        )
        self.send_header("retry-after-ms", "50")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
