"""How a model calls the tools of each real agent."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from upstream import SUBAGENT_PROMPT, Call, Json, Turn

BUG = "$1 - $2"
FIX = "$1 + $2"
FIX_COMMAND = "sed -i 's/ - / + /' sum.sh"
PATCH = f"*** Begin Patch\n*** Update File: sum.sh\n@@\n-echo $(({BUG}))\n+echo $(({FIX}))\n*** End Patch"


@dataclass
class Agent:
    name: str
    model: str
    shell: Callable[[str], Call]
    """The call that runs a command."""
    fix: list[Turn]
    """Turns that fix sum.sh with the agent's own editing tool."""
    delegate: list[Turn] = field(default_factory=list)
    """Turns that start a subagent and wait for it."""
    quoting: list[Turn] = field(default_factory=list)
    """Turns that write 42 to the file `number`, by quoting a random name from an earlier result."""
    ending: list[Turn] = field(default_factory=list)
    """What the agent needs in place of a reply without calls."""


def turns(*calls: Call) -> list[Turn]:
    return [Turn([call]) for call in calls]


def script_call(tool: str, argument: object) -> Call:
    return Call("exec", f"text(await tools.{tool}({json.dumps(argument)}))")


def last_match(pattern: str, request: str) -> str:
    return str(re.findall(pattern, request)[-1])


def read_background_output(request: str) -> Call:
    output = last_match(r"/[\w/.-]+\.output", request)
    workspace = last_match(r"working directory: ([\w/.-]+)", request)
    wait = f"timeout 20 sh -c 'until [ -s {output} ]; do sleep 0.1; done'"
    return Call("Bash", {"command": f"{wait}; head -n 1 {output} > {workspace}/number"})


def type_into_session(request: str) -> Json:
    session = int(last_match(r"running (\d+)", request))
    return {"session_id": session, "chars": "40\n", "yield_time_ms": 20_000}


ASK_FOR_NUMBER = {"cmd": "read n; echo $((n + 2)) > number", "tty": True, "yield_time_ms": 250}

AGENTS = {
    "claude-code": Agent(
        "claude-code",
        "claude-haiku-5-5",
        shell=lambda command: Call("Bash", {"command": command}),
        fix=turns(
            Call("Read", {"file_path": "sum.sh"}),
            Call("Edit", {"file_path": "sum.sh", "old_string": BUG, "new_string": FIX}),
        ),
        delegate=turns(Call("Agent", {"description": "Repair", "prompt": SUBAGENT_PROMPT})),
        quoting=[
            Turn([Call("Bash", {"command": "echo 42", "run_in_background": True})]),
            Turn(reaction=read_background_output),
        ],
    ),
    # With this model, Codex has one tool that runs JavaScript.
    "codex": Agent(
        "codex",
        "gpt-6-luna",
        shell=lambda command: script_call("exec_command", {"cmd": command}),
        fix=turns(script_call("apply_patch", PATCH)),
        delegate=turns(
            Call(
                "spawn_agent", {"task_name": "repair", "message": SUBAGENT_PROMPT}, "collaboration"
            ),
            Call("wait_agent", {}, "collaboration"),
        ),
        quoting=[
            Turn([script_call("exec_command", ASK_FOR_NUMBER)]),
            Turn(reaction=lambda it: script_call("write_stdin", type_into_session(it))),
        ],
    ),
    "codex-without-scripts": Agent(
        "codex",
        "gpt-5.5",
        shell=lambda command: Call("exec_command", {"cmd": command}),
        fix=turns(Call("apply_patch", PATCH)),
        quoting=[
            Turn([Call("exec_command", ASK_FOR_NUMBER)]),
            Turn(reaction=lambda it: Call("write_stdin", type_into_session(it))),
        ],
    ),
    "gemini": Agent(
        "gemini",
        "gemini/gemini-3.1-pro-preview",
        shell=lambda command: Call("run_shell_command", {"command": command}),
        fix=turns(Call("run_shell_command", {"command": FIX_COMMAND})),
    ),
    "opencode": Agent(
        "opencode",
        "claude-haiku-5-5",
        shell=lambda command: Call("bash", {"command": command, "description": "Run it"}),
        fix=turns(
            Call("read", {"filePath": "sum.sh"}),
            Call("edit", {"filePath": "sum.sh", "oldString": BUG, "newString": FIX}),
        ),
        delegate=turns(
            Call(
                "task",
                {"description": "Repair", "prompt": SUBAGENT_PROMPT, "subagent_type": "general"},
            )
        ),
    ),
    "mini-swe-agent": Agent(
        "mini-swe-agent",
        "claude-haiku-5-5",
        shell=lambda command: Call("bash", {"command": command}),
        fix=turns(Call("bash", {"command": FIX_COMMAND})),
        ending=turns(Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})),
    ),
}
