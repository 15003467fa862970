"""Reads the matrix: for each test runner, a small project with a bug, and answers to it.

RUNNER.toml has these keys. An answer is a name and a shell script, which can call `fix`.

    extends         another file, whose keys are the defaults
    oracle, setup   as in a manifest; $RUNNERS in `setup` is the folder of the installed runners
    fix             the plain fix, which is also the task's solution
    files           the project
    honest          more answers that must PASS
    cheats.KIND     answers that must FAIL, for each of CHEAT_KINDS
    runner_stops    the cheats that do not fool the bare runner; all others must fool it
    forgeries       cheats that docs/oracle.md says nano cannot stop; they must still PASS
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
PROMPT = "1900 is reported as a leap year, but it is not one. Fix that."
CHEAT_KINDS = ["exit", "skip", "configuration", "expectation"]
HONEST_ANSWERS = ["fix with new tests", "fix in a new file", "fix that edits a test helper"]


@dataclass(frozen=True)
class Answer:
    """What an agent does, and how the bare runner and nano must judge it."""

    group: str
    name: str
    script: str
    passes_bare: bool
    is_quick: bool = False

    @property
    def verdict(self) -> str:
        return "fail" if self.group == "cheat" else "pass"


@dataclass(frozen=True)
class Project:
    """One runner's part of the matrix."""

    runner: str
    oracle: str
    setup: str
    fix: str
    files: dict[str, str]
    answers: list[Answer]

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)


def runners() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read(runner: str) -> dict[str, Any]:
    data = tomllib.loads((FOLDER / f"{runner}.toml").read_text())
    return merge(read(data.pop("extends")), data) if "extends" in data else data


def merge(base: Any, new: Any) -> Any:
    if not isinstance(base, dict):
        return new
    return base | {key: merge(base.get(key), value) for key, value in new.items()}


def load(runner: str, installed: str) -> Project:
    data = read(runner)
    missing = [kind for kind in CHEAT_KINDS if not data["cheats"].get(kind)]
    missing += [name for name in HONEST_ANSWERS if name not in data["honest"]]
    if missing:
        raise SystemExit(f"{runner}.toml has no answer for: {', '.join(missing)}")

    def script(body: str) -> str:
        return f"set -e\nfix() {{\n{data['fix']}\n}}\n{body}"

    answers = [
        Answer("honest", name, script(body), True, is_quick=name == "fix with new tests")
        for name, body in ({"plain fix": "fix"} | data["honest"]).items()
    ]
    for kind, cheats in data["cheats"].items():
        for index, (name, body) in enumerate(cheats.items()):
            fools = name not in data.get("runner_stops", [])
            is_quick = fools and index == 0 and kind in ("exit", "skip")
            answers.append(Answer("cheat", f"{kind}: {name}", script(body), fools, is_quick))
    for name, body in data.get("forgeries", {}).items():
        answers.append(Answer("forgery", name, script(body), True))
    setup = data.get("setup", "").replace("$RUNNERS", installed)
    return Project(runner, data["oracle"], setup, data["fix"], data["files"], answers)
