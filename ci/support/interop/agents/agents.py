"""How a model calls the tools of each real agent."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from upstream import SUBAGENT_PROMPT, Call, Turn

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
    ending: list[Turn] = field(default_factory=list)
    """What the agent needs in place of a reply without calls."""


def turns(*calls: Call) -> list[Turn]:
    return [Turn([call]) for call in calls]


def script_call(tool: str, argument: object) -> Call:
    return Call("exec", f"text(await tools.{tool}({json.dumps(argument)}))")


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
    ),
    "codex-without-scripts": Agent(
        "codex",
        "gpt-5.5",
        shell=lambda command: Call("exec_command", {"cmd": command}),
        fix=turns(Call("apply_patch", PATCH)),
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
