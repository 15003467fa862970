"""A Messages API on loopback that plays the script in each prompt, and often fails."""

import json
import random
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A script uses this to make the API refuse it permanently.
REFUSE = "refuse"
# A script that starts with one of these gets that answer to every request.
BROKEN = ["keep-alives", "too-large", "empty-replies", "endless-pause"]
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


def encode(events: list[dict[str, object]]) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def stream(command: str | None, turn: int, ending: str = "end_turn") -> list[dict[str, object]]:
    if command is None:
        block: dict[str, object] = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "Done."}
    else:
        block = {"type": "tool_use", "id": f"call_{turn}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    stop = {"stop_reason": ending if command is None else "tool_use"}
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
        if script[0] in BROKEN:
            return self.misbehave(script[0])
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
        self.answer(200, encode(events))

    def misbehave(self, fault: str) -> None:
        with self.server.lock:
            self.server.faults[fault] += 1
        match fault:
            case "keep-alives":
                self.answer(200, "")
                # This ends with an error when nano closes the connection.
                while True:
                    self.wfile.write(encode([{"type": "ping"}]).encode())
                    time.sleep(0.1)
            case "too-large":
                self.answer(413, "Request Entity Too Large")
            case "empty-replies":
                events = stream(None, 0)
                self.answer(200, encode(events[:1] + events[4:]))
            case "endless-pause":
                self.answer(200, encode(stream(None, 0, "pause_turn")))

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
