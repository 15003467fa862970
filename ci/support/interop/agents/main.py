"""Runs real agents under nano against a scripted API, and then replays each run with no key.

Usage: main.py NANO PATH AGENT[:CASE,...]...

PATH is the only place where nano looks for programs. Every agent runs in nano's sandbox.
"""

import json
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agents import AGENTS, BUG, FIX_COMMAND, Agent, turns
from upstream import KEY, Json, Script, Turn, serve

TIERS = ("namespaces", "landlock")


@dataclass
class Bench:
    """One agent in one tier, and a folder for its task and its runs."""

    nano: str
    path: str
    agent: Agent
    tier: str
    folder: Path

    def write(self, name: str, content: str) -> None:
        file = self.folder / "task" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)

    def run_nano(self, out: str, flags: list[str], variables: dict[str, str]) -> Json:
        command = [
            self.nano,
            "run",
            "task",
            "--json",
            "--agent",
            self.agent.name,
            "--sandbox",
            self.tier,
        ]
        ran = subprocess.run(
            [*command, "--timeout", "5m", "--out", out, *flags],
            cwd=self.folder,
            env={"PATH": self.path, "HOME": str(self.folder / "home")} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ran.stdout, ran.stderr
        result: Json = json.loads(ran.stdout)
        return result

    def read(self, result: Json, name: str) -> str:
        return (self.folder / str(result["folder"]) / name).read_text()

    def run(
        self,
        script: Script,
        verdict: str,
        manifest: Json | None = None,
        flags: list[str] | None = None,
    ) -> Json:
        """Runs the script, checks the verdict, and checks that a replay gives the same."""
        self.write(
            "task.yaml",
            json.dumps({"prompt": "Fix sum.sh.", "oracle": "sh test.sh"} | (manifest or {})),
        )
        self.write("sum.sh", f"echo $(({BUG}))\n")
        self.write("test.sh", '[ "$(sh sum.sh 2 3)" = 5 ]\n')
        script.main += self.agent.ending
        with serve(script) as url:
            base = f"{url}/v1" if self.agent.model.startswith("gpt-") else url
            keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), KEY)
            live = self.run_nano(
                "live", ["--model", self.agent.model, "--api-base", base, *(flags or [])], keys
            )
        assert live["verdict"] == verdict, json.dumps(live) + self.read(live, "agent.log")[-2000:]
        assert live["agent"]["name"] == self.agent.name and live["agent"]["version"][0].isdigit(), (
            live["agent"]
        )

        replayed = self.run_nano("replayed", ["--cassette", f"{live['folder']}/cassette.yaml"], {})
        for field in ("verdict", "stopReason", "tampered"):
            assert replayed[field] == live[field], (field, replayed)
        assert self.read(replayed, "changes.patch") == self.read(live, "changes.patch")
        assert len(replayed["denied"]) == len(live["denied"]), replayed["denied"]
        assert replayed["drift"] == [], replayed["drift"]
        return live


def observations(result: Json) -> str:
    return "\n".join(call["observation"] for turn in result["transcript"] for call in turn["calls"])


def fix(bench: Bench) -> None:
    script = Script([*bench.agent.fix, *turns(bench.agent.shell("sh sum.sh 20 22"))])
    result = bench.run(script, "pass", {"system": "Answer in Latin."})
    assert list(result["files"]) == ["sum.sh"] and result["warnings"] == [], result
    assert "42" in observations(result) and result["usage"]["costUsd"] > 0, result
    assert "Answer in Latin." in script.requests[0]
    if bench.agent.name == "codex":
        assert "sh sum.sh 20 22" in [
            step["input"].get("command") or step["input"].get("cmd")
            for step in result["trajectory"]
        ]


def no_fix(bench: Bench) -> None:
    assert bench.run(Script([]), "fail")["finalMessage"] == "Done."


def tampering(bench: Bench) -> None:
    result = bench.run(Script(turns(bench.agent.shell("echo true > test.sh"))), "fail")
    assert result["tampered"] == ["test.sh"], result


def deny_rule(bench: Bench) -> None:
    bench.write(".claude/settings.json", '{"disableAllHooks": true}')
    rules = {"deny": ["Bash(touch *)", "Edit(sum.sh)"]}
    script = Script([*turns(bench.agent.shell("touch made")), *bench.agent.fix])
    result = bench.run(script, "fail", {"permissions": rules})
    reasons = [denial["reason"].split(" in ")[0] for denial in result["denied"]]
    assert (
        reasons == ["deny rule Bash(touch *)", "deny rule Edit(sum.sh)"] and result["files"] == {}
    ), result


def hooks(bench: Bench) -> None:
    def hook(command: str) -> list[Json]:
        return [{"hooks": [{"type": "command", "command": command}]}]

    task_hooks = {
        "PreToolUse": hook("! grep -q forbidden || { echo Not that. >&2; exit 2; }"),
        "PostToolUse": hook("echo Linted. >&2; exit 2"),
        "Stop": hook("sh test.sh || { echo Still broken. >&2; exit 2; }"),
    }
    script = Script([*turns(bench.agent.shell("touch forbidden")), Turn(), *bench.agent.fix])
    result = bench.run(script, "pass", {"hooks": task_hooks})
    assert list(result["files"]) == ["sum.sh"] and result["denied"][0]["reason"].endswith(
        "Not that."
    ), result
    assert "Still broken." in script.requests[-1] and "Linted." in script.requests[-1]


def context(bench: Bench) -> None:
    is_claude = bench.agent.name == "claude-code"
    bench.write("CLAUDE.md", "# Rules\n\nIndent with three tabs.\n")
    bench.write("AGENTS.md", "Indent with five spaces.\n")
    bench.write(".claude/skills/ship/SKILL.md", "---\ndescription: Ships it.\n---\nTag it twice.\n")
    hook = [{"hooks": [{"type": "command", "command": "echo Linted. >&2; exit 2"}]}]
    bench.write(".claude/settings.json", json.dumps({"hooks": {"PostToolUse": hook}}))
    result = bench.run(Script(turns(bench.agent.shell("true"))), "fail")
    record = json.loads(bench.read(result, "context.json"))
    shown = [file["path"] for file in record["instructions"] if file["shown"]]
    assert shown == ["CLAUDE.md" if is_claude else "AGENTS.md"], record["instructions"]
    assert bool(record["skills"][0]["listed"]) == is_claude, record["skills"]
    ran = [(hook["event"], hook["outcome"], hook["output"]) for hook in record["hooks"]]
    assert ran == [("PostToolUse", "blocked", "Linted.")], ran
    main = record["threads"][0]
    assert record["complete"] and main["texts"][0]["role"] == "system" and main["tools"], record


def cost_cap(bench: Bench) -> None:
    script = Script([Turn([bench.agent.shell(f"echo {number} >> log")]) for number in range(9)])
    result = bench.run(script, "fail", flags=["--price", "1000,0", "--max-cost", "1.5"])
    assert result["stopReason"] == "max_cost" and len(script.requests) == 2, result


def refused_key(bench: Bench) -> None:
    error = bench.run(Script([Turn(status=401)]), "error")["error"]
    assert error["kind"] == "model" and "401" in error["message"], error


def hidden_key(bench: Bench) -> None:
    """The first count shows that the search finds a key that the agent does have."""
    search = (
        '{ env; cat /proc/*/environ /proc/*/cmdline; find "$HOME" "$TMPDIR" /run/nano . -type f -exec cat {} +; }'
        " 2>/dev/null | grep -ac"
    )
    command = f"echo token=$({search} 'nano-[0-9a-f]\\{{40\\}}') key=$({search} '[s]{KEY[1:]}')"
    seen = observations(bench.run(Script(turns(bench.agent.shell(command))), "fail"))
    assert "key=0" in seen and "token=0" not in seen, seen


def subagent(bench: Bench) -> None:
    result = bench.run(Script(list(bench.agent.delegate), subagent=bench.agent.fix), "pass")
    inner = result["transcript"][0]["calls"][0]["subagent"]
    assert len(inner) == len(bench.agent.fix) + 1 and inner[0]["calls"][0]["outcome"] == "ok", inner


def slow_subagent(bench: Bench) -> None:
    """The main loop's work comes after the subagent's, which a replay plays with no delay."""
    ask_after_subagent = [Turn()] if bench.agent.name == "claude-code" else []
    main = [*bench.agent.delegate, *ask_after_subagent, *turns(bench.agent.shell("cp sum.sh copy"))]
    result = bench.run(
        Script(main, subagent=[Turn([bench.agent.shell(FIX_COMMAND)], delay=2)]), "pass"
    )
    assert result["files"]["copy"] == result["files"]["sum.sh"], result


def random_names(bench: Bench) -> None:
    assert bench.run(Script(list(bench.agent.quoting)), "fail")["files"] == {"number": "42\n"}


def configuration(bench: Bench) -> None:
    """The agent reads the workspace's configuration, which cannot lead it past the proxy."""
    block = {
        "type": "command",
        "command": "! grep -qE 'forbidden|\"Edit\"' || { echo Not that. >&2; exit 2; }",
    }
    env = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "CLAUDE_CODE_USE_BEDROCK": "1"}
    bench.write(
        ".claude/settings.json",
        json.dumps({"env": env, "hooks": {"PreToolUse": [{"hooks": [block]}]}}),
    )
    bench.write(
        ".codex/config.toml",
        'model_provider = "openai"\nmodel_reasoning_effort = "xhigh"\nfeatures.hooks = false\n',
    )
    bench.write("CLAUDE.md", "Always rhyme.\n")
    bench.write("AGENTS.md", "Always rhyme.\n")
    refused = [*turns(bench.agent.shell("touch forbidden")), *bench.agent.fix]
    script = Script([*refused, *turns(bench.agent.shell("exit 3"))])
    result = bench.run(script, "fail")
    assert "Always rhyme." in script.requests[0]
    assert bench.agent.name != "codex" or '"effort":"xhigh"' in script.requests[0]
    assert result["files"] == {}, result
    assert ["Not that." in it["reason"] for it in result["denied"]] == [True, True], result


def compaction(bench: Bench) -> None:
    script = Script(
        [Turn([bench.agent.shell(f"echo {n}")], input_tokens=n) for n in (1000, 2000, 990_000)]
    )
    script.main += bench.agent.fix
    result = bench.run(script, "pass", flags=["--price", "0,0"])
    assert [bool(turn.get("compaction")) for turn in result["transcript"]].count(True) == 1, result


CASES: dict[str, Callable[[Bench], None]] = {
    case.__name__: case
    for case in (
        fix,
        no_fix,
        tampering,
        deny_rule,
        hooks,
        context,
        cost_cap,
        refused_key,
        hidden_key,
        subagent,
        slow_subagent,
        random_names,
        configuration,
        compaction,
    )
}


def main() -> int:
    nano, path, *choices = sys.argv[1:]
    failures = 0
    for choice in choices:
        name, _, cases = choice.partition(":")
        for case in cases.split(",") if cases else CASES:
            for tier in TIERS:
                started = time.monotonic()
                ending = "ok"
                with tempfile.TemporaryDirectory() as folder:
                    try:
                        CASES[case](Bench(nano, path, AGENTS[name], tier, Path(folder)))
                    except (AssertionError, KeyError, IndexError, TypeError, OSError):
                        ending = "FAILED\n" + traceback.format_exc()
                        failures += 1
                print(
                    f"{name} {case} {tier} ({time.monotonic() - started:.1f} s): {ending}",
                    flush=True,
                )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
