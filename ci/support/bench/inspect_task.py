"""The same work as an Inspect task. `inspect eval` loads this file."""

import sys
from pathlib import Path
from typing import Any

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

sys.path.insert(0, str(Path(__file__).parent))
from work import ORACLE, PROMPT


def oracle() -> Any:
    async def score(state: Any, target: Any) -> Any:
        verdict = await sandbox().exec(["bash", "-c", ORACLE])
        print(await sandbox().read_file("sum.sh"), end="", flush=True)
        return Score(value=int(verdict.success))

    return score


@task  # type: ignore[untyped-decorator]
def sums(source: str, count: int) -> Any:
    files = {path.name: str(path) for path in Path(source).iterdir()}
    return Task(
        dataset=[Sample(id=number + 1, input=PROMPT, files=files) for number in range(count)],
        solver=react(tools=[bash()], submit=False),
        scorer=scorer(metrics=[accuracy()])(oracle)(),
        sandbox="local",
    )
