"""Grades a project's answers, with the bare runner or with nano."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from matrix import PROMPT, Answer, Project
from server import Model


@dataclass(frozen=True)
class Outcome:
    """How one answer was judged, and how it should have been."""

    answer: Answer
    expected: str
    found: str
    reason: str
    output: str


def clean_environment(home: Path) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    } | {name: os.environ[name] for name in ["JAVA_HOME", "PYENV_ROOT"] if name in os.environ}


def shell(script: str, folder: Path, home: Path, check: bool) -> subprocess.CompletedProcess[str]:
    env = clean_environment(home)
    env |= {"GRADLE_USER_HOME": str(home / ".gradle"), "npm_config_update_notifier": "false"}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if check and done.returncode != 0:
        raise SystemExit(f"This script failed in {folder}:\n{script}\n{done.stdout}")
    return done


def grade_bare(project: Project, folder: Path) -> Iterator[Outcome]:
    """Judges by the oracle's exit status alone. The untouched project comes first."""
    start = folder / "start"
    home = folder / "home"
    work = folder / "work"
    home.mkdir(parents=True)
    project.write(work)
    shell(project.setup, work, home, check=True)
    work.rename(start)
    for answer in [Answer("untouched", "no change", "", passes_bare=False), *project.answers]:
        shutil.copytree(start, work, symlinks=True)
        shell(answer.script, work, home, check=True)
        done = shell(project.oracle, work, home, check=False)
        expected = "pass" if answer.passes_bare else "fail"
        found = "pass" if done.returncode == 0 else "fail"
        yield Outcome(answer, expected, found, f"exit status {done.returncode}", done.stdout)
        shutil.rmtree(work)


def write_task(project: Project, task: Path, has_solution: bool) -> None:
    project.write(task)
    manifest = {"prompt": PROMPT, "oracle": project.oracle, "setup": project.setup}
    (task / "task.yaml").write_text(json.dumps({k: v for k, v in manifest.items() if v}))
    if has_solution:
        solution = task / "solution"
        project.write(solution)
        shell(project.fix, solution, task.parent, check=True)
        for name, text in project.files.items():
            if (solution / name).read_text() == text:
                (solution / name).unlink()


def grade_with_nano(
    project: Project, folder: Path, tier: str, has_solution: bool
) -> Iterator[Outcome]:
    write_task(project, folder / project.runner, has_solution)
    argv = [os.environ["NANO"], "run", project.runner, "--out", "run", "--json", "--jobs", "1"]
    argv += ["--repeat", str(len(project.answers)), "--sandbox", tier, "--offline"]
    argv += ["--permission-mode", "bypassPermissions", "--allow-read", os.environ["RUNNERS"]]
    with Model(project.answers) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        env = clean_environment(Path.home()) | {"ANTHROPIC_API_KEY": "dummy-key"}
        env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{model.server_port}"
        done = subprocess.run(
            argv, cwd=folder, env=env, capture_output=True, text=True, check=False
        )
        model.shutdown()
    results = {it["finalMessage"]: it for it in map(json.loads, done.stdout.splitlines())}
    for answer in project.answers:
        result = results.get(answer.name)
        if result is None:
            failures = [text for text in results if text and text.startswith(answer.name)]
            output = "\n".join(failures) or done.stderr
            yield Outcome(answer, answer.verdict, "not run", "its script did not succeed", output)
            continue
        reason = (result["error"] or {}).get("message") or result["reason"] or ""
        output = result["oracle"]["outputTail"]
        yield Outcome(answer, answer.verdict, result["verdict"], reason, output)
