"""A folder of tasks whose right verdicts are known, and the nano processes that run them."""

import json
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A sleep of this length is one that a trial started.
MARK = f"86400.{os.getpid()}"
# The oracle wants exactly one line, so a call that ran twice is a FAIL.
FIX = "echo fixed >> state"
# `lib.sh` stands for the code under test, which an agent may write.
TEST = '[ ! -e lib.sh ] || . ./lib.sh\n[ "$(cat state)" = fixed ]\n'


@dataclass
class Job:
    folder: Path
    nano: Path
    api: str
    tier: str = "namespaces"
    repeat: int = 1
    # Each task's id and its right verdict.
    right: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.scratch = self.folder / "tmp"
        self.out = self.folder / "out"
        self.scratch.mkdir(parents=True)

    def add(self, kind: str, script: list[str], verdict: str, **manifest: object) -> Path:
        """Adds a task in which the model runs each command of `script`."""
        name = f"tasks/{len(self.right)}-{kind}"
        self.right[name] = verdict
        manifest = {"prompt": json.dumps(script), "oracle": "sh test.sh", **manifest}
        (self.folder / name).mkdir(parents=True)
        (self.folder / name / "task.yaml").write_text(json.dumps(manifest))
        (self.folder / name / "test.sh").write_text(TEST)
        return self.folder / name

    def start(
        self, *flags: str, wrapper: Sequence[str] = (), out: str = "out", **options: Any
    ) -> subprocess.Popen[bytes]:
        argv = [*wrapper, str(self.nano), "run", "tasks", "--repeat", str(self.repeat), *flags]
        argv += ["--out", out, "--resume", "--sandbox", self.tier]
        env = {"PATH": "/usr/bin:/bin", "TMPDIR": str(self.scratch)}
        env |= {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": self.api}
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        return subprocess.Popen(argv, cwd=self.folder, env=env, **options)

    def results(self) -> list[dict[str, Any]]:
        return [json.loads(path.read_text()) for path in self.out.glob("trials/**/result.json")]

    def count_workspaces_with(self, name: str) -> int:
        count = 0
        for folder in self.scratch.iterdir():
            count += (folder / "workspace" / name).exists()
        return count

    def require_right_verdicts(self, allow_errors: bool = False) -> Counter[str]:
        """With `allow_errors`, a trial may also be an ERROR or have no result."""
        results = self.results()
        for result in results:
            right, verdict = self.right[result["task"]], result["verdict"]
            if verdict != right and not (allow_errors and verdict == "error"):
                why = [result[key] for key in ["stopReason", "reason", "error", "warnings"]]
                raise SystemExit(f"{result['task']} should be {right}, and is {verdict}: {why}")
        verdicts = Counter(result["verdict"] for result in results)
        if not allow_errors:
            self.require_each_trial_once(results, verdicts)
        return verdicts

    def require_each_trial_once(
        self, results: list[dict[str, Any]], verdicts: Counter[str]
    ) -> None:
        found = Counter((result["task"], result["trial"]) for result in results)
        wanted = Counter((task, n + 1) for task in self.right for n in range(self.repeat))
        if found != wanted:
            raise SystemExit(f"missing: {list(wanted - found)}\ndoubled: {list(found - wanted)}")
        junit = (self.out / "junit.xml").read_text()
        reported = [junit.count(tag) for tag in ["<testcase ", "<failure ", "<error "]]
        if reported != [len(results), verdicts["fail"], verdicts["error"]]:
            raise SystemExit(f"junit.xml has {reported} cases, failures and errors: {verdicts}")

    def leftovers(self) -> list[str]:
        """Lists only this script's processes: its sleeps, and its own copy of nano."""
        found = [f"folder {path}" for path in self.scratch.iterdir()]
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                line = (process / "cmdline").read_text(errors="replace")
                if MARK in line or os.readlink(process / "exe") == str(self.nano):
                    found.append(f"process {process.name}: {line!r}")
        mounts = Path("/proc/self/mountinfo").read_text().splitlines()
        return found + [f"mount {line}" for line in mounts if str(self.scratch) in line]

    def require_nothing_left(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while left := self.leftovers():
            if time.monotonic() > deadline:
                raise SystemExit("left behind:\n" + "\n".join(left))
            time.sleep(0.05)

    def forget_results(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)


def wait_until(what: str, happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not happened():
        if time.monotonic() > deadline:
            raise SystemExit(f"never happened: {what}")
        time.sleep(0.02)


def process_tree(root: int) -> list[int]:
    """Returns `root` and its descendants, each after its parent."""
    parents = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parents[int(process.name)] = int(
                (process / "stat").read_bytes().rsplit(b")")[-1].split()[1]
            )
    tree = [root]
    for member in tree:
        tree += [pid for pid, parent in parents.items() if parent == member]
    return tree


def send(signal: int, pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal)
