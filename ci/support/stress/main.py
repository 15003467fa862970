"""Thousands of trials whose verdicts are known, while the API, the host and nano itself fail."""

import argparse
import os
import random
import shutil
import tempfile
import threading
from pathlib import Path

from api import Model
from experiment import kill_an_experiment
from faults import FAULTS
from job import Job
from kills import kill_and_resume

KILLED = {"kills": kill_and_resume, "experiment": kill_an_experiment}


def stress(folder: Path, model: Model, args: argparse.Namespace) -> None:
    # A copy of its own lets the script recognise the processes that it has started.
    nano = Path(shutil.copy(os.environ["NANO"], folder / "nano"))
    folder.chmod(0o755)
    api = f"http://127.0.0.1:{model.server_port}"
    for part in args.only:
        if part in KILLED:
            job = Job(folder / part, nano, api, repeat=args.repeat)
            tasks = args.tasks if part == "kills" else args.experiment_tasks
            KILLED[part](job, tasks, args.kills, random.Random(args.seed))
            continue
        for tier in ["namespaces", "landlock"]:
            print(f"{part}, {tier}", flush=True)
            job = Job(folder / part / tier, nano, api, tier)
            FAULTS[part](job, args.fault_tasks)
            print(f"  every verdict is right: {dict(job.require_right_verdicts())}", flush=True)
            job.require_nothing_left(timeout=0)
    print(f"requests by fault: {dict(model.faults)}; nothing left behind")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/stress")
    numbers = {"--seed": 1, "--tasks": 200, "--repeat": 10, "--kills": 15, "--fault-tasks": 16}
    numbers["--experiment-tasks"] = 50
    for flag, default in numbers.items():
        parser.add_argument(flag, type=int, default=default)
    parts = [*KILLED, *FAULTS]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Model(args.seed) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        stress(Path(name).resolve(), model, args)


if __name__ == "__main__":
    main()
