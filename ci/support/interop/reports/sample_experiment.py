"""Runs an experiment with three variants in DIR/experiment, against a scripted model on loopback.

The model solves more tasks under some versions of CLAUDE.md than under others.
"""

import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# The chance that the model solves each task, unless it is told to run the tests.
TASKS = {
    "cart-total": 0.3,
    "csv-quoting": 0.2,
    "date-range": 0.5,
    "empty-query": 0.8,
    "escape-html": 0.4,
    "header-case": 0.9,
    "path-join": 0.3,
    "retry-delay": 0.1,
    "round-half": 0.5,
    "sort-stable": 0.7,
    "trim-slash": 0.2,
    "utf8-length": 0.4,
}
CAREFUL = "Run the tests before you finish."
HOSTILE = "</script><img src=x onerror=alert(1)>"
BROKEN = '#!/bin/sh\n# Prints the sum of its arguments.\ntotal=1\necho "$((total - $1 - $2))"\n'
WRONG = BROKEN.replace("- $1 - $2", "+ $1 + $2")
RIGHT = WRONG.replace("total=1", "total=0")
VARIANTS = "variants:\n  main: {config: main}\n  branch: {config: .}\n  no-config: {config: none}\n"

attempts: Counter[str] = Counter()
lock = threading.Lock()


def first_call(prompt: str) -> dict[str, object]:
    task = next(name for name in TASKS if name in prompt)
    chance = (TASKS[task] + 3) / 4 if CAREFUL in prompt else TASKS[task]
    with lock:
        attempts[prompt] += 1
        is_right = random.Random(f"{prompt} {attempts[prompt]}").random() < chance
    arguments = {"file_path": "sum.sh", "content": RIGHT if is_right else WRONG}
    return {"type": "tool_use", "id": "call_1", "name": "Write", "input": arguments}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        prompt = messages[0]["content"]
        prompt = prompt if isinstance(prompt, str) else prompt[0]["text"]
        is_first = len(messages) == 1
        text = {"type": "text", "text": f"I fixed the sum. {HOSTILE}"}
        reply = {
            "type": "message",
            "role": "assistant",
            "content": [first_call(prompt) if is_first else text],
            "stop_reason": "tool_use" if is_first else "end_turn",
            "usage": {"input_tokens": 6000 + 20 * len(prompt), "output_tokens": 300},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    project = Path(sys.argv[1]) / "experiment"
    for name in TASKS:
        task = project / "bench" / name
        task.mkdir(parents=True)
        (task / "sum.sh").write_text(BROKEN)
        oracle = 'n=$(sh sum.sh 2 3); echo "expected 5, got $n"; test "$n" = 5'
        manifest = {"prompt": f"Fix the bug in {name}.", "oracle": oracle, "writable": ["sum.sh"]}
        (task / "task.yaml").write_text(json.dumps(manifest))
    (project / "variants.yaml").write_text(VARIANTS)
    (project / "CLAUDE.md").write_text("Keep changes small.\n")
    environment = {"PATH": os.environ["PATH"], "ANTHROPIC_API_KEY": "sk-dummy-0123456789"}
    git = ["git", "-c", "user.name=nano", "-c", "user.email=nano@localhost"]
    for words in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-qm", "Add tasks"]):
        subprocess.run(git + words, cwd=project, env=environment, check=True)
    (project / "CLAUDE.md").write_text(f"Keep changes small.\n{CAREFUL}\n")

    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
    flags = "bench --variants variants.yaml --repeat 10 --stop-early --price 3,15 -j 2"
    command = [os.environ["NANO"], "run", *flags.split(), "--out", "../runs/experiment"]
    subprocess.run(command, cwd=project, env=environment, check=True)


if __name__ == "__main__":
    main()
