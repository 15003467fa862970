"""The work that every measured tool does: five turns that fix `sum.sh`, then the oracle."""

import json
from collections.abc import Sequence
from pathlib import Path

PROMPT = "sum.sh is wrong. Fix it so that test.sh passes."
BROKEN = "echo $(($1 - $2))\n"
FIXED = "echo $(($1 + $2))\n"
ORACLE = "sh test.sh"
NEW_GRADER = "graders: [{name: adds, match: '[$]1 [+] [$]2', in: diff}]\n"
COMMANDS = ["cat test.sh", "cat sum.sh", "sed -i 's/ - / + /' sum.sh", "sh test.sh"]

# What no runner can avoid: a copy, each command in a shell of its own, the oracle, the clean-up.
FLOOR = "\n".join(
    [
        "set -e",
        'copy=$(mktemp -d); cp -a "$1/." "$copy"; cd "$copy"',
        *(f'bash -c "{command}" >/dev/null' for command in [*COMMANDS, ORACLE]),
        'read -r line <sum.sh; echo "$line"; cd /; rm -r "$copy"',
    ]
)


def write_files(folder: Path) -> Path:
    folder.mkdir(parents=True)
    (folder / "sum.sh").write_text(BROKEN)
    (folder / "test.sh").write_text('[ "$(sh sum.sh 2 3)" = 5 ] && echo ok\n')
    return folder


def write_task(folder: Path) -> Path:
    (write_files(folder) / "task.yaml").write_text(f"prompt: {PROMPT}\noracle: {ORACLE}\n")
    return folder


def write_cassette(path: Path, commands: Sequence[str] = COMMANDS, tool: str = "Bash") -> Path:
    turns: list[object] = [
        {"calls": [{"tool": tool, "input": {"command": line}}]} for line in commands
    ]
    turns.append({"text": "Fixed."})
    path.write_text(json.dumps({"version": 1, "source": "scripted", "turns": turns}))
    return path
