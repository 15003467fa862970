"""Imports a project's commits, and finds by an experiment that one CLAUDE.md is the better one."""

import argparse
import json
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from upstream import KEY, Call, Script, Turn, serve

PLAIN = "Keep changes small.\n"
ADVICE = "Read the code around a bug before you change it."
CHANCE_WITHOUT_ADVICE = 0.2
CHANCE_WITH_ADVICE = 0.9
TESTS_RAN = re.compile(
    r"\d+ pass(ed|ing)|^# pass \d|^ok\s|^Ran \d+ test|Tests run: \d", re.MULTILINE
)
HOST_VARIABLES = re.compile(r"^(PATH|HOME|TMPDIR)$|_HOME$|PROXY|CERT|CA_BUNDLE|INDEX|REGISTRY")


class Model(Script):  # type: ignore[misc, unused-ignore]
    """Applies a task's own solution by chance, and runs the tests in its first trial of each."""

    def __init__(self, tasks: list[Path], tests: str | None) -> None:
        super().__init__(main=[])
        self.tasks = tasks
        self.tests = tests
        self.attempts: Counter[tuple[str, bool]] = Counter()

    def next_turn(self, is_subagent: bool) -> Turn:
        request = json.loads(self.requests.pop())
        messages = json.dumps(request["messages"]).lower()
        if not request.get("tools") or '"tool_result"' in messages:
            return Turn()
        task = next(task for task in self.tasks if re.search(subject_pattern(task), messages))
        is_advised = ADVICE in json.dumps(request)
        self.attempts[task.name, is_advised] += 1
        attempt = self.attempts[task.name, is_advised]
        chance = CHANCE_WITH_ADVICE if is_advised else CHANCE_WITHOUT_ADVICE
        commands = ["git status --short"]
        if is_advised and attempt == 1:
            commands.append(self.tests or test_command(task))
        if random.Random(f"{task.name} {is_advised} {attempt}").random() < chance:
            commands.append(f"git apply <<'PATCH'\n{(task / 'solution.patch').read_text()}PATCH")
        return Turn([Call("Bash", {"command": "\n".join(commands), "timeout": 600_000})])


def subject_pattern(task: Path) -> str:
    """A task's folder is named by its commit, and by the first words of its prompt."""
    return r"[\W_]+".join(task.name.split("-")[1:])


def test_command(task: Path) -> str:
    shared = re.findall(r"^extends: (.*)", (task / "task.yaml").read_text(), re.MULTILINE)[0]
    return str(re.findall(r"^test: (.*)", (task / shared).read_text(), re.MULTILINE)[0])


class Checkout:
    """A copy of the project, in which commands run with no key of this host."""

    def __init__(self, clone: Path, scratch: Path) -> None:
        self.folder = scratch / "project"
        self.env = {name: it for name, it in os.environ.items() if HOST_VARIABLES.search(name)}
        self.env["NANO_CACHE_DIR"] = str(scratch / "cache")
        subprocess.run(["git", "clone", "-q", clone, self.folder], check=True)
        (self.folder / "CLAUDE.md").write_text(PLAIN)
        self.git("checkout -q -B main")
        self.git("add --force CLAUDE.md")
        self.git("-c user.name=nano -c user.email=nano@localhost commit -qm Instructions")
        self.git("update-ref refs/remotes/origin/main main")
        (self.folder / "CLAUDE.md").write_text(f"{PLAIN}{ADVICE}\n")

    def git(self, line: str) -> None:
        subprocess.run(["git", *line.split()], cwd=self.folder, env=self.env, check=True)

    def nano(self, line: str) -> float:
        """Returns the seconds that it took."""
        print(f"$ nano {line}", flush=True)
        started = time.monotonic()
        command = [os.path.abspath(os.environ["NANO"]), *shlex.split(line)]
        subprocess.run(command, cwd=self.folder, env=self.env, check=True)
        return time.monotonic() - started


def tasks_whose_tests_ran(run: Path) -> set[str]:
    results = [json.loads(file.read_text()) for file in run.rglob("result.json")]
    return {
        result["task"]
        for result in results
        for turn in result["transcript"]
        for call in turn["calls"]
        if TESTS_RAN.search(call["observation"])
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--limit", type=int, default=5)
    parser.add_argument("--agent", default="nano")
    parser.add_argument("--tests", help="how the agent runs the tests [default: the tasks' `test`]")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not deleted")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(args.keep or temporary).absolute()
        checkout = Checkout(args.clone, scratch)
        importing = checkout.nano(
            f"import commit main~200..main bench --verify --limit {args.limit}"
        )
        checkout.git("add bench")
        tasks = sorted(file.parent for file in checkout.folder.glob("bench/*/task.yaml"))
        with serve(Model(tasks, args.tests)) as url:
            checkout.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url}
            running = checkout.nano(
                f"run bench --agent {args.agent} --against origin/main --repeat 10 --stop-early"
                " --budget 50 --out ../out"
            )
        outcome = json.loads((scratch / "out/experiment.json").read_text())["variants"][1][
            "outcome"
        ]
        tested = tasks_whose_tests_ran(scratch / "out/head")
    print(f"\n{len(tasks)} tasks in {importing:.0f} s; {outcome} in {running:.0f} s")
    print(f"the agent ran the project's tests offline in {len(tested)} of them")
    sys.exit(outcome != "better" or len(tested) != len(tasks))


if __name__ == "__main__":
    main()
