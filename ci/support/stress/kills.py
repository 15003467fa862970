"""Many trials under an unreliable API and unruly commands, while nano is killed again and again."""

import json
import random
import time
from collections import Counter
from pathlib import Path

from api import REFUSE
from job import FIX, MARK, Job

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


def finished(out: Path) -> dict[Path, str]:
    """The results that a resumed run must leave as they are."""
    texts = {path: path.read_text() for path in out.glob("trials/tasks/*/*/result.json")}
    return {path: text for path, text in texts.items() if json.loads(text)["verdict"] != "error"}


def kill_and_resume(job: Job, tasks: int, kills: int, seeded: random.Random) -> None:
    for _ in range(tasks):
        kind = seeded.choice(list(KINDS))
        job.add(kind, *KINDS[kind], limits={"command": "1s" if kind == "hang" else "2m"})
    kill_repeatedly(job, [job], [], kills, seeded)


def kill_repeatedly(
    job: Job, runs: list[Job], flags: list[str], kills: int, seeded: random.Random
) -> None:
    """Resumes `job` after each kill, and checks the run folders that it writes."""
    kept: dict[Path, str] = {}
    for attempt in range(kills + 1):
        job.tier = seeded.choice(["namespaces", "landlock"])
        with job.start("-j", "32", *flags) as process:
            if attempt < kills:
                # Every third kill comes while nano is starting.
                time.sleep(seeded.uniform(0, 0.1 if attempt % 3 == 0 else 4))
                process.kill()
        # After a kill the clean-up runs by itself; after an exit it must be over.
        job.require_nothing_left(timeout=20 if attempt < kills else 0)
        now = {path: text for run in runs for path, text in finished(run.out).items()}
        if lost := [path for path, text in kept.items() if now.get(path) != text]:
            raise SystemExit(f"lost, or run again: {lost}")
        kept = now
        print(f"{job.tier}: status {process.returncode}, {len(kept)} trials graded", flush=True)
    verdicts = sum((run.require_right_verdicts() for run in runs), Counter[str]())
    print(
        f"{kills} kills; {verdicts.total()} trials, each with the right verdict: {dict(verdicts)}"
    )
