"""Prints the median seconds from sending a request to the first byte of its reply's body."""

import http.client
import json
import os
import statistics
import time

REQUESTS = 200
# About the size of Claude Code's first request.
BODY = {
    "model": "claude-haiku-5-5",
    "max_tokens": 1000,
    "stream": True,
    "system": "Work with care. " * 1250,
    "tools": [
        {"name": f"tool{n}", "description": "It helps. " * 250, "input_schema": {"type": "object"}}
        for n in range(12)
    ],
    "messages": [{"role": "user", "content": "Say hello."}],
}


def main() -> None:
    address = os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://")
    assert address.startswith("127.0.0.1:"), address
    connection = http.client.HTTPConnection(address)
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    body = json.dumps(BODY).encode()
    times = []
    for _ in range(REQUESTS):
        started = time.perf_counter()
        connection.request("POST", "/v1/messages", body, headers)
        response = connection.getresponse()
        response.read(1)
        times.append(time.perf_counter() - started)
        rest = response.read()
        assert response.status == 200 and b"message_stop" in rest, rest
        # An agent runs a tool between two requests.
        time.sleep(0.005)
    print(statistics.median(times))


if __name__ == "__main__":
    main()
