"""Claude Code and Inspect on the same work, each with a scratch HOME and a dummy key."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import CLEAN, Model, Sample, run
from work import FIXED, ORACLE, PROMPT

MODEL = "claude-haiku-5-5"
QUIET = ["DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
BARE = ["--allowedTools", "Bash", "--output-format", "json", "--bare"]
# The flags of `--agent claude-code`, without nano's hooks.
AS_UNDER_NANO = ["--permission-mode", "bypassPermissions", "--no-session-persistence"]
AS_UNDER_NANO += ["--output-format", "stream-json", "--verbose"]


def installed(path: str) -> str:
    return f"{os.environ['TOOLS']}/peers/{path}"


def with_claude_code(model: Model) -> Model:
    """The same model, with a PATH on which nano finds the pinned Claude Code."""
    path = f"{Path(os.environ['BENCH_CLAUDE']).parent}:{CLEAN['PATH']}"
    return Model(model.pid, {**model.env, "PATH": path})


def claude_code(
    source: Path, model: Model, prefix: Sequence[str] = (), flags: Sequence[str] = BARE
) -> Sample:
    """It has no oracle, so a script copies the task and runs one."""
    agent = [os.environ["BENCH_CLAUDE"], "-p", PROMPT, "--model", MODEL, *flags]
    script = (
        f'set -e; cp -a "$1" copy; cd copy; {shlex.join(agent)} >/dev/null; {ORACLE}; cat sum.sh'
    )
    with tempfile.TemporaryDirectory() as home:
        env = {**model.env, "HOME": home, "IS_SANDBOX": "1", **dict.fromkeys(QUIET, "1")}
        sample = run([*prefix, "sh", "-c", script, "sh", source], Path(home), env)
    assert FIXED in sample.stdout, sample.stdout
    return sample


def inspect(source: Path, model: Model, count: int, prefix: Sequence[str] = ()) -> Sample:
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as home:
        argv = [*prefix, installed("venv/bin/inspect"), "eval", "inspect_task.py"]
        argv += ["--model", f"anthropic/{MODEL}", "--display", "none", "--log-dir", home]
        argv += ["-T", f"source={source}", "-T", f"count={count}"]
        sample = run(argv, here, {**model.env, "HOME": home, "PYTHONDONTWRITEBYTECODE": "1"})
    assert sample.stdout.count(FIXED) == count, sample.stdout
    return sample
