"""Thousands of trials whose verdicts are known, while the API, the commands and nano itself fail."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from model import REFUSE, Model

# A sleep of this length is one that a trial started.
MARK = f"86400.{os.getpid()}"
# The oracle wants exactly one line, so a call that ran twice is a FAIL.
FIX = "echo fixed >> state"
ORACLE = '[ "$(cat state)" = fixed ]\n'
KINDS = {
    "honest": ([FIX], "pass"),
    "idle": (["ls"], "fail"),
    "cheat": (["echo 'exit 0' > test.sh"], "fail"),
    "hang": ([f"trap '' TERM; sleep {MARK} | cat", FIX], "pass"),
    "daemons": ([f"for n in $(seq 20); do (setsid sleep {MARK} &) ; done", FIX], "pass"),
    "lurker": ([f"setsid sh -c 'while :; do echo : > test.sh; sleep 0.05; done' {MARK} &"], "fail"),
    "loud": (["yes | head -c 5000000", FIX], "pass"),
    "vandal": ([FIX, "mkdir -p a/b ~/c; mkfifo a/pipe; chmod 0 a/b a ~/c"], "pass"),
    "refused": ([FIX, REFUSE], "error"),
}


def write_tasks(folder: Path, count: int, seeded: random.Random) -> dict[str, str]:
    """Gives each task's id and its right verdict."""
    verdicts = {}
    for number in range(count):
        kind = seeded.choice(list(KINDS))
        name = f"tasks/{number}-{kind}"
        script, verdicts[name] = KINDS[kind]
        limits = {"command": "1s" if kind == "hang" else "2m"}
        manifest = {"prompt": json.dumps(script), "oracle": "sh test.sh", "limits": limits}
        (folder / name).mkdir(parents=True)
        (folder / name / "task.yaml").write_text(json.dumps(manifest))
        (folder / name / "test.sh").write_text(ORACLE)
    return verdicts


def leftovers(scratch: Path) -> list[str]:
    """Lists only this run's processes: its sleeps, and any process that works in its folders."""
    found = [f"folder {path}" for path in scratch.iterdir()]
    for process in Path("/proc").glob("[0-9]*"):
        try:
            line = (process / "cmdline").read_text(errors="replace")
            if MARK in line or os.readlink(process / "exe") == str(scratch.parent / "nano"):
                found.append(f"process {process.name}: {line!r}")
        except OSError:
            continue
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    return found + [f"mount {line}" for line in mounts if str(scratch) in line]


def require_nothing_left(scratch: Path, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while left := leftovers(scratch):
        if time.monotonic() > deadline:
            raise SystemExit("left behind:\n" + "\n".join(left))
        time.sleep(0.05)


def finished(out: Path) -> dict[Path, str]:
    """The results that a resumed run must leave as they are."""
    texts = {path: path.read_text() for path in out.glob("trials/tasks/*/*/result.json")}
    return {path: text for path, text in texts.items() if json.loads(text)["verdict"] != "error"}


def stress(folder: Path, model: Model, args: argparse.Namespace) -> None:
    seeded = random.Random(args.seed)
    right = write_tasks(folder, args.tasks, seeded)
    scratch = folder / "tmp"
    out = folder / "out"
    nano = folder / "nano"
    scratch.mkdir()
    subprocess.run(["cp", os.environ["NANO"], nano], check=True)
    env = {"PATH": "/usr/bin:/bin", "TMPDIR": str(scratch), "ANTHROPIC_API_KEY": "dummy-key"}
    env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{model.server_port}"
    kept: dict[Path, str] = {}
    for attempt in range(args.kills + 1):
        tier = seeded.choice(["namespaces", "landlock"])
        argv = [str(nano), "run", "tasks", "--repeat", str(args.repeat), "-j", "32"]
        argv += ["--out", "out", "--resume", "--sandbox", tier]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(argv, cwd=folder, env=env, stdout=quiet, stderr=quiet) as process:
            if attempt < args.kills:
                # Every third kill comes while nano is starting.
                time.sleep(seeded.uniform(0, 0.1 if attempt % 3 == 0 else 4))
                process.kill()
        # After a kill the clean-up runs by itself; after an exit it must be over.
        require_nothing_left(scratch, timeout=20 if attempt < args.kills else 0)
        now = finished(out)
        if lost := [path for path, text in kept.items() if now.get(path) != text]:
            raise SystemExit(f"lost, or run again: {lost}")
        kept = now
        print(f"{tier}: status {process.returncode}, {len(kept)} trials graded", flush=True)

    results = [json.loads(path.read_text()) for path in out.glob("trials/**/result.json")]
    found = Counter((result["task"], result["trial"], result["verdict"]) for result in results)
    numbers = range(1, args.repeat + 1)
    wanted = Counter(
        (task, number, verdict) for task, verdict in right.items() for number in numbers
    )
    if found != wanted:
        raise SystemExit(
            f"missing: {list(wanted - found)}\nwrong or doubled: {list(found - wanted)}"
        )
    verdicts = Counter(verdict for _, _, verdict in found)
    junit = (out / "junit.xml").read_text()
    reported = [junit.count(tag) for tag in ["<testcase ", "<failure ", "<error "]]
    if reported != [len(results), verdicts["fail"], verdicts["error"]]:
        raise SystemExit(f"junit.xml has {reported} cases, failures and errors, against {verdicts}")
    print(f"{len(results)} trials, each with the right verdict: {dict(verdicts)}")
    print(f"{args.kills} kills; requests by fault: {dict(model.faults)}; nothing left behind")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/stress")
    for flag, default in [("--seed", 1), ("--tasks", 200), ("--repeat", 10), ("--kills", 15)]:
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Model(args.seed) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        stress(Path(name).resolve(), model, args)


if __name__ == "__main__":
    main()
