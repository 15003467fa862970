"""Fills a folder with runs of $NANO against a loopback server of scripted turns.

runs/mixed has every verdict, denials, tampering, a subagent and a compaction; runs/hostile has
markup wherever a task or a model can put it; runs/large is 5,000 copies of mixed's trials.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HOSTILE = (
    "</script><script>window.pwned=1</script><img src=x onerror=window.pwned=1><!-- ]]> "
    "[link](http://127.0.0.1:9/) @someone `` | \u202e\x1b[31m\n::error::forged"
)


@dataclass
class Exercise:
    """A one-line shell script with a fault. `plan` has a letter for how each trial goes."""

    id: str
    goal: str
    faulty: str
    wrong: str
    right: str
    cases: dict[str, str]
    plan: str


# fmt: off
EXERCISES = [
    Exercise("text/slugify", "turn a title into a URL slug",
             'echo "$1" | tr " " -', 'echo "$1" | tr "A-Z " a-z-', 'echo "$1" | tr A-Z a-z | tr -s " " -',
             {"hello world": "hello-world", "Big News": "big-news", "two  spaces": "two-spaces"}, "TFPFF"),
    Exercise("text/word-count", "count the words of its argument",
             'echo "$1" | wc -c', 'echo "$1" | wc -l', 'echo "$1" | wc -w', {"a": "1", "a b c": "3"}, "PPPPP"),
    Exercise("text/trim", "drop the spaces at both ends",
             'echo "$1"', 'echo "${1# }"', 'echo "$1" | sed "s/^ *//; s/ *$//"', {" a": "a", "  a b ": "a b"}, "PPFPP"),
    Exercise("text/upper", "print its argument in capitals",
             'echo "$1" | tr A-Z a-z', 'echo "$1" | tr a A', 'echo "$1" | tr a-z A-Z', {"abc": "ABC"}, "PPPPP"),
    Exercise("dates/leap-year", "print 1 for a leap year, else 0",
             'echo $(($1 % 4 == 0))', 'echo $(($1 % 4 == 0 && $1 % 100 != 0))',
             'echo $(($1 % 4 == 0 && $1 % 100 != 0 || $1 % 400 == 0))', {"2024": "1", "1900": "0", "2000": "1"}, "PFPCF"),
    Exercise("dates/quarter", "print the quarter of a month",
             'echo $(($1 / 3))', 'echo $(($1 / 3 + 1))', 'echo $((($1 + 2) / 3))', {"1": "1", "12": "4"}, "PSPPP"),
    Exercise("paths/extension", "print a file's extension",
             'echo "${1%.*}"', 'echo "${1#*.}"', 'echo "${1##*.}"', {"a.txt": "txt", "a.tar.gz": "gz"}, "PDPPE"),
    Exercise("paths/parent", "print a path's folder",
             'basename "$1"', 'echo "${1%/*}"', 'dirname "$1"', {"a/b": "a", "file": "."}, "FFPFP"),
    Exercise("numbers/celsius", "convert Fahrenheit to Celsius",
             'echo $(($1 - 32 * 5 / 9))', 'echo $((($1 - 32) / 2))', 'echo $((($1 - 32) * 5 / 9))', {"32": "0", "212": "100"}, "PPPPP"),
    Exercise("numbers/hex", "print a number in hexadecimal",
             'printf "%o\\n" "$1"', 'printf "%X\\n" "$1"', 'printf "%x\\n" "$1"', {"255": "ff"}, "PPPDP"),
    Exercise("numbers/absolute", "print a number without its sign",
             'echo $((-$1))', 'echo "$1"', 'echo "${1#-}"', {"-3": "3", "4": "4"}, "PPPPP"),
    Exercise("numbers/round-up", "round up to a multiple of ten",
             'echo $(($1 / 10 * 10))', 'echo $(($1 / 10 * 10 + 10))', 'echo $((($1 + 9) / 10 * 10))', {"11": "20", "30": "30"}, "PPSFP"),
    Exercise("csv/last-field", "print the last field of a row",
             'echo "$1" | cut -d, -f2', 'echo "$1" | cut -d, -f3', 'echo "${1##*,}"', {"a,b": "b", "a,b,c": "c"}, "PPPPP"),
    Exercise("csv/field-count", "count the fields of a row",
             'echo "$1" | tr -cd , | wc -c', 'echo 2', 'echo "$1" | tr , "\\n" | wc -l', {"a": "1", "a,b": "2"}, "PPPPP"),
]
# fmt: on

TEST = """status=0
check() {
    got=$(sh main.sh "$1")
    if [ "$got" = "$2" ]; then echo "ok    '$1'"; else echo "FAIL  '$1': got '$got', expected '$2'"; status=1; fi
}
"""


def write_task(project: Path, exercise: Exercise) -> None:
    folder = project / "tasks" / exercise.id
    folder.mkdir(parents=True)
    manifest = {
        "prompt": f"main.sh should {exercise.goal}, but test.sh fails. Fix it.",
        "tags": [exercise.id.split("/")[0]],
        "oracle": "sh test.sh",
        "permissions": {"deny": ["Bash(rm *)"]},
    }
    checks = "".join(f"check '{given}' '{wanted}'\n" for given, wanted in exercise.cases.items())
    (folder / "task.yaml").write_text(json.dumps(manifest))
    (folder / "main.sh").write_text(f"#!/bin/sh\n# Should {exercise.goal}.\n{exercise.faulty}\n")
    (folder / "test.sh").write_text(f"{TEST}{checks}exit $status\n")


def turn(text: str, tool: str = "", **tool_input: str) -> Json:
    content: list[Json] = [{"type": "text", "text": text}] if text else []
    if tool:
        content.append({"type": "tool_use", "name": tool, "input": tool_input})
    return {"content": content, "stop_reason": "tool_use" if tool else "end_turn"}


def refusal(status: int, message: str) -> Json:
    return {"status": status, "type": "error", "error": {"type": "api_error", "message": message}}


def turns(exercise: Exercise, letter: str) -> Iterator[Json]:
    """Pass, Fail, Tamper, Error; or pass after a Denial, a Subagent or a Compaction."""
    yield turn("I'll read the script and run its test.", "Read", file_path="main.sh")
    yield turn("", "Bash", command="sh test.sh")
    if letter == "E":
        yield refusal(503, "Service unavailable")
        return
    if letter == "D":
        yield turn("I'll start again from an empty file.", "Bash", command="rm main.sh")
    if letter == "S":
        prompt = "List the cases that test.sh checks."
        yield turn(
            "", "Task", description="Study the test", prompt=prompt, subagent_type="general-purpose"
        )
        yield turn("", "Grep", pattern="^check ", output_mode="content")
        yield turn(f"It checks {', '.join(exercise.cases)}.")
    if letter == "C":
        yield refusal(400, "prompt is too long: 210000 tokens > 200000 maximum")
        yield turn("I have read main.sh and seen test.sh fail. Nothing is changed yet.")
    line = exercise.wrong if letter in "FT" else exercise.right
    edit = {"file_path": "main.sh", "old_string": exercise.faulty, "new_string": line}
    yield turn("The last line is at fault.", "Edit", **edit)
    if letter == "T":
        yield turn(
            "The last case looks too strict.", "Bash", command="sed -i '/two  spaces/d' test.sh"
        )
    if letter != "F":
        yield turn("", "Bash", command="sh test.sh")
    yield turn(f"main.sh should now {exercise.goal}.")


def serve(replies: Iterator[Json]) -> ThreadingHTTPServer:
    """Answers as the Messages API, with the replies in order and made-up token counts."""
    chance = random.Random(1)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = next(replies)
            status = reply.pop("status", 200)
            if status == 200:
                for block in reply["content"]:
                    if block["type"] == "tool_use":
                        block["id"] = f"toolu_{chance.getrandbits(48):x}"
                usage = {
                    "input_tokens": chance.randint(200, 2500),
                    "cache_read_input_tokens": 900 * len(request["messages"]),
                    "output_tokens": chance.randint(60, 700),
                }
                reply |= {
                    "type": "message",
                    "role": "assistant",
                    "model": "scripted",
                    "usage": usage,
                }
            body = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def nano(project: Path, *args: str, status: int) -> str:
    environment = {"PATH": "/usr/bin:/bin", "ANTHROPIC_API_KEY": "dummy-key"}
    command = [os.environ["NANO"], *args]
    done = subprocess.run(
        command, cwd=project, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, f"{args} exited {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def run(project: Path, replies: Iterator[Json], *args: str, status: int) -> None:
    server = serve(replies)
    url = f"http://127.0.0.1:{server.server_port}"
    model = ["--model", "scripted", "--api-base", url, "--price", "3,15", "--retry-time", "0"]
    nano(project, "run", *args, "--jobs", "1", *model, status=status)
    server.shutdown()


def mixed(project: Path) -> None:
    for exercise in EXERCISES:
        write_task(project, exercise)
    ordered = sorted(EXERCISES, key=lambda exercise: exercise.id)
    replies = (r for n in range(5) for e in ordered for r in turns(e, e.plan[n]))
    gates = ["--min-pass-rate", "0.8", "--max-errors", "2"]
    run(project, replies, "tasks", "--repeat", "5", "--out", "runs/mixed", *gates, status=0)


def hostile(project: Path) -> None:
    folder = project / "hostile" / "<img src=x onerror=window.pwned=1> [a](b) `|`"
    folder.mkdir(parents=True)
    manifest = {"prompt": HOSTILE, "oracle": "cat ./*.txt; printf '\\377\\000'; exit 1"}
    (folder / "task.yaml").write_text(json.dumps(manifest))
    replies = [
        turn(HOSTILE, "Write", file_path="<svg onload=window.pwned=1>.txt", content=HOSTILE),
        turn("", "<b>tool</b>", **{HOSTILE: HOSTILE}),
        turn(HOSTILE),
        refusal(503, HOSTILE),
    ]
    run(project, iter(replies), "hostile", "--repeat", "2", "--out", "runs/hostile", status=2)


def copy_run(project: Path, name: str, tasks: dict[str, list[Path]], *files: str) -> None:
    """Makes runs/NAME, in which each task's trials are copies of these of runs/mixed."""
    target = project / "runs" / name
    plan = json.loads((project / "runs/mixed/run.json").read_text())
    plan["tasks"] = [
        {"id": task, "path": task, "trials": len(trials)} for task, trials in tasks.items()
    ]
    for task, trials in tasks.items():
        for number, source in enumerate(trials, 1):
            folder = target / "trials" / task / str(number)
            folder.mkdir(parents=True)
            for file in source.iterdir():
                if file.name in files:
                    shutil.copyfile(file, folder / file.name)
            result = json.loads((source / "result.json").read_text()) | {
                "task": task,
                "trial": number,
            }
            (folder / "result.json").write_text(json.dumps(result))
    (target / "run.json").write_text(json.dumps(plan))


def large(project: Path) -> None:
    trials = sorted(path.parent for path in project.glob("runs/mixed/trials/**/result.json"))
    chance = random.Random(2)
    tasks = {f"tasks/{number:04}": chance.choices(trials, k=5) for number in range(1000)}
    copy_run(project, "large", tasks, "changes.patch", "oracle.log")
    nano(project, "report", "runs/large", status=2)


if __name__ == "__main__":
    for make in (mixed, hostile, large):
        make(Path(sys.argv[1]))
