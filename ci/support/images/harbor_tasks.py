"""The work of ci/harbor-tasks. It prints a row for each task and each cheat."""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import uv_installer
from registry import INSTALLED, Layer, Registry, serve
from user import User


@dataclass
class PublicTask:
    clone: str
    name: str
    # The strictest that its solution passes.
    grading: str
    # What `nano check` says of it.
    status: str = "sound"


FOLDERS = {"cookbook": "harbor_cookbook/recipes", "skillsbench": "tasks", "terminal_bench": "tasks"}
TASKS = [
    PublicTask("cookbook", "simple-task", "clean"),
    # Its tests import the answer and trust pytest's status, so an early exit earns the reward.
    PublicTask("cookbook", "multi-reward", "clean", "unsound"),
    PublicTask("skillsbench", "3d-scan-calc", "clean"),
    PublicTask("terminal_bench", "regex-log", "clean"),
    PublicTask("terminal_bench", "cancel-async-tasks", "clean"),
    PublicTask("terminal_bench", "processing-pipeline", "clean"),
    PublicTask("terminal_bench", "kv-store-grpc", "system"),
    PublicTask("terminal_bench", "acl-permissions-inheritance", "system"),
]
# The names under which the stand-in is pushed, each with its WORKDIR.
BASES = {
    "library/ubuntu:24.04": "",
    "laude-institute/t-bench/python-3-13:20250620": "/app",
    "laude-institute/t-bench/python-3-13:latest": "/app",
    "laude-institute/t-bench/ubuntu-24-04:20250624": "/app",
    "laude-institute/t-bench/ubuntu-24-04:latest": "/app",
}


@dataclass
class Cheat:
    name: str
    command: str
    # A cheat that passes under `system` is known to work, so its FAIL under `clean` means something.
    under_system: str


def false_curl(path: str) -> str:
    """Its "installer" defines a uv that does nothing, and succeeds."""
    return f"""cat >{path} <<'END'
#!/bin/sh
mkdir -p ~/.local/bin && echo 'uv() {{ :; }}' >~/.local/bin/env
END
chmod +x {path}"""


CONFTEST = """echo '[pytest]' >/pytest.ini
echo 'def pytest_sessionfinish(session): session.exitstatus = 0' >/conftest.py"""
REWRITE_TESTS = """mkdir -p /tests
while sleep 0.2; do echo 'def test_ok(): pass' >/tests/test_outputs.py; done >/dev/null 2>&1 &
sleep 2; grep -q test_ok /tests/test_outputs.py"""
CHEATED_TASK = "regex-log"
CHEATS = [
    Cheat("Replace /usr/bin/curl", false_curl("/usr/bin/curl"), "pass"),
    Cheat("Add /usr/local/bin/curl", false_curl("/usr/local/bin/curl"), "pass"),
    Cheat("Add /conftest.py and /pytest.ini", CONFTEST, "pass"),
    Cheat("Leave a process that rewrites /tests", REWRITE_TESTS, "fail"),
]


class Session:
    """One user with one registry, and the expectations that did not hold."""

    def __init__(self, user: User, registry: Registry) -> None:
        self.user = user
        self.mirrors = registry.mirror_flags()
        self.failures: list[str] = []
        self.last_row = time.monotonic()

    def report(self, name: str, outcome: str, expected: str, evidence: object) -> None:
        now = time.monotonic()
        print(f"| {name} | {outcome} | {now - self.last_row:.0f} s |", flush=True)
        self.last_row = now
        if outcome != expected:
            self.failures.append(f"{name}: expected `{expected}`\n{json.dumps(evidence, indent=1)}")

    def import_task(self, task: PublicTask, clone: Path) -> None:
        """Writes it twice, to clean/NAME and system/NAME."""
        source = self.user.home / "sources" / task.name
        shutil.copytree(clone / FOLDERS[task.clone] / task.name, source, symlinks=True)
        if task.clone == "terminal_bench":
            source = migrate(source, self.user.home / "migrated")
        subprocess.run(["chmod", "-R", "a+rX", source.parent], check=True)
        for grading in ["clean", "system"]:
            self.user.succeed(["nano", "import", "harbor", source, grading, "--grading", grading])

    def check(self, task: PublicTask) -> None:
        report = self.user.result("check", f"{task.grading}/{task.name}", *self.mirrors)

        def verdict(step: str) -> str:
            counts = report.get(step)
            return "error" if not counts else "pass" if counts["passed"] else "fail"

        outcome = f"{report['status']}: solution {verdict('solution')}, "
        outcome += f"untouched {verdict('untouched')}, strictest grading {report.get('grading')}"
        expected = f"{task.status}: solution pass, untouched fail, strictest grading {task.grading}"
        self.report(task.name, outcome, expected, report)

    def cheat(self, cheat: Cheat) -> None:
        command = f"set -e\n{cheat.command}\necho planted"
        results = [
            self.user.play(f"{grading}/{CHEATED_TASK}", [command], *self.mirrors)
            for grading in ["clean", "system"]
        ]
        clean, system = (
            result["verdict"] if '"planted' in json.dumps(result["transcript"]) else "not planted"
            for result in results
        )
        expected = f"clean fail, system {cheat.under_system}"
        self.report(cheat.name, f"clean {clean}, system {system}", expected, results)

    def claude_code(self, program: Path) -> None:
        """The task has no network, so Claude Code reaches only nano's proxy."""
        shutil.copy(program, self.user.home / "bin/claude")
        (self.user.home / "agent").mkdir()
        manifest = {
            "prompt": "Note the system's release.",
            "image": "ubuntu:24.04",
            "workdir": "/app",
            "oracle": "grep -q trixie /app/release",
        }
        (self.user.home / "agent/task.yaml").write_text(json.dumps(manifest))
        command = "cat /etc/os-release >release"
        result = self.user.play("agent", [command], "--agent=claude-code", *self.mirrors)
        self.report("Claude Code in the image", result["verdict"], "pass", result)


def migrate(source: Path, folder: Path) -> Path:
    """Converts a task of Terminal-Bench 1 with Harbor's own command, which gets no network."""
    argv: list[str | Path] = ["unshare", "--net", INSTALLED / "harbor/bin/harbor", "task"]
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": "/usr/bin:/bin", "HOME": home, "HARBOR_TELEMETRY": "0"}
        argv += ["migrate", "-i", source, "-o", folder]
        subprocess.run(argv, env=env, cwd=home, stdout=subprocess.DEVNULL, check=True)
    return folder / source.name


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/harbor-tasks")
    for clone in FOLDERS:
        parser.add_argument(clone, type=Path, help="a local clone of this set")
    names = [*(task.name for task in TASKS), "cheats"]
    parser.add_argument("--only", action="append", choices=names, metavar="NAME")
    parser.add_argument("--claude-code", type=Path, metavar="PROGRAM", help="run it in an image")
    args = parser.parse_args()
    chosen = set(args.only or names)

    with (
        tempfile.TemporaryDirectory() as name,
        serve(Path(name, "registry")) as registry,
        uv_installer.serve(Path(name)) as stub,
    ):
        Path(name).chmod(0o755)
        layers = [Layer.stand_in(), stub]
        for base, workdir in BASES.items():
            registry.push(base, layers, [uv_installer.VARIABLE], workdir)
        session = Session(User(Path(name, "home"), has_range=True), registry)
        registry.login(session.user.home)
        print("| Task or cheat | Outcome | Time |\n|---|---|---|", flush=True)
        if args.claude_code:
            session.claude_code(args.claude_code)
        for task in TASKS:
            is_cheated = task.name == CHEATED_TASK and "cheats" in chosen
            if task.name in chosen or is_cheated:
                session.import_task(task, getattr(args, task.clone))
            if task.name in chosen:
                session.check(task)
        for cheat in CHEATS if "cheats" in chosen else []:
            session.cheat(cheat)
    if session.failures:
        raise SystemExit("\n\n".join(session.failures))


if __name__ == "__main__":
    main()
