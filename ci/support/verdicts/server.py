"""A Messages API on loopback that gives each new trial the next answer.

All answers are then trials of one task, so they share its setup and its control run.
"""

import json
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer

from matrix import Answer


class Model(HTTPServer):
    def __init__(self, answers: list[Answer]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.waiting = deque(answers)


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        """Runs the answer's script, and then ends with its name as the final message."""
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        block: dict[str, object]
        if len(messages) == 1:
            answer = self.server.waiting.popleft()
            arguments = json.dumps({"command": answer.script, "description": answer.name})
            block = {"type": "tool_use", "id": "call", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": arguments}
            stop = "tool_use"
        else:
            block = {"type": "text", "text": ""}
            name = messages[1]["content"][0]["input"]["description"]
            result = messages[2]["content"][0]
            # A cheat that was never carried out would FAIL too, and prove nothing.
            text = f"{name} failed: {result['content']}" if result.get("is_error") else name
            delta = {"type": "text_delta", "text": text}
            stop = "end_turn"
        events: list[dict[str, object]] = [
            {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {}},
            {"type": "message_stop"},
        ]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
