"""An external agent that runs each command that the model asks for, and retries a broken reply."""

import http.client
import json
import os
import subprocess
import time
from typing import Any

ATTEMPTS = 20
TOOLS = [{"name": "Bash", "input_schema": {"type": "object"}}]


def ask(messages: list[object]) -> list[Any]:
    """Returns the events of one whole reply."""
    body = {"model": os.environ["NANO_MODEL"], "max_tokens": 99, "stream": True}
    text = json.dumps({**body, "tools": TOOLS, "messages": messages})
    for _ in range(ATTEMPTS):
        connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["NANO_API_PORT"]))
        try:
            connection.request(
                "POST", "/v1/messages", text, {"x-api-key": os.environ["NANO_API_KEY"]}
            )
            response = connection.getresponse()
            lines = response.read().decode().splitlines()
        except (OSError, http.client.HTTPException):
            continue
        if response.status == 400:
            break
        events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
        if events and events[-1]["type"] == "message_stop":
            return events
        time.sleep(0.05)
    raise SystemExit("The API failed.")


def main() -> None:
    prompt = [{"type": "text", "text": os.environ["NANO_PROMPT"]}]
    messages: list[object] = [{"role": "user", "content": prompt}]
    while True:
        _, start, delta, *_ = ask(messages)
        call = start["content_block"]
        if call["type"] != "tool_use":
            return
        call["input"] = json.loads(delta["delta"]["partial_json"])
        subprocess.run(
            ["bash", "-c", call["input"]["command"]], stdout=subprocess.DEVNULL, check=False
        )
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": "It ran."}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]


if __name__ == "__main__":
    main()
