"""An experiment under kills: the built-in agent beside an external one, with graders and a cache."""

import copy
import json
import random
import shutil
import subprocess
from pathlib import Path

from job import FIX, Job
from kills import KINDS, kill_repeatedly

# Only the built-in agent has a time limit for one command.
EXPERIMENT_KINDS = {name: kind for name, kind in KINDS.items() if name != "hang"} | {
    # A later trial would fail if this reached the cache.
    "poisoner": ([FIX, "echo other > deps/lock; rm deps/xaa; echo : > ~/.installed"], "fail"),
}
INSTALL = "mkdir deps && seq 20 | split -l 1 - deps/x && cp lock deps && cp lock ~/.installed"
GRADERS = [
    {"run": "cmp lock deps/lock && cmp lock ~/.installed && test -e deps/xaa"},
    {"match": "^[+]fixed$", "in": "diff"},
    {"tool": "Bash", "input": "fixed"},
]
VARIANTS = {"built-in": {}, "external": {"agent": "agent/agent.yaml"}}
LOCK_FILES = 8
# Too little for all the entries, so that they are pruned while others are in use.
CACHE_SIZE = "1MiB"


def kill_an_experiment(job: Job, tasks: int, kills: int, seeded: random.Random) -> None:
    for _ in range(tasks):
        kind = seeded.choice(list(EXPERIMENT_KINDS))
        setup = {"run": INSTALL, "cache": ["lock"]}
        folder = job.add(kind, *EXPERIMENT_KINDS[kind], setup=setup, graders=GRADERS)
        (folder / "lock").write_text(f"{seeded.randrange(LOCK_FILES)}\n")
    agent = job.folder / "agent"
    agent.mkdir()
    shutil.copy(Path(__file__).with_name("agent.py"), agent)
    definition = {"command": 'python3 -S "$NANO_AGENT_DIR/agent.py"', "read": ["agent.py"]}
    (agent / "agent.yaml").write_text(json.dumps(definition))
    (job.folder / "variants.yaml").write_text(json.dumps({"variants": VARIANTS}))

    runs = [copy.copy(job) for _ in VARIANTS]
    for run, name in zip(runs, VARIANTS, strict=True):
        run.out = job.out / name
    flags = ["--variants=variants.yaml", "--cache-dir=cache", f"--cache-size={CACHE_SIZE}"]
    kill_repeatedly(job, runs, flags, kills, seeded)

    variants = json.loads((job.out / "experiment.json").read_text())["variants"]
    if [variant["outcome"] for variant in variants] != ["baseline", "inconclusive"]:
        raise SystemExit(f"two agents with the same verdicts differ: {variants}")
    clear = [str(job.nano), "cache", "clear", "--cache-dir=cache"]
    subprocess.run(clear, cwd=job.folder, env={}, check=True)
    if left := list(job.folder.glob("cache/*/*/")):
        raise SystemExit(f"left in the cache: {left}")
