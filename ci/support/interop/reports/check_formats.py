"""Reads the ATIF, JUnit and Markdown files of the sample runs with other people's parsers."""

import json
import sys
from pathlib import Path

from harbor.utils.trajectory_validator import TrajectoryValidator
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt


def check_atif(runs: list[Path]) -> None:
    files = [file for run in runs for file in run.glob("trials/**/trajectory.atif.json")]
    validator = TrajectoryValidator()
    for file in files:
        assert validator.validate(file), f"{file}: {validator.get_errors()}"
        check_what_harbor_does_not(file)
    everything = "".join(json.dumps(json.loads(file.read_text())) for file in files)
    features = ['"outcome": "denied"', '"subagent_trajectories"', '"type": "compaction"']
    for feature in [*features, '"tool_definitions"']:
        assert feature in everything, f"no trajectory has {feature}"
    assert not validator.validate(json.loads(files[0].read_text()) | {"verdict": "pass"})
    print(f"harbor accepts {len(files)} trajectories")


def check_what_harbor_does_not(file: Path) -> None:
    root = json.loads(file.read_text())
    subagents = root.get("subagent_trajectories", [])
    steps = [step for trajectory in [root, *subagents] for step in trajectory["steps"]]
    referred = []
    for step in (step for step in steps if step["source"] == "agent"):
        results = step.get("observation", {}).get("results", [])
        calls = [call["tool_call_id"] for call in step.get("tool_calls", [])]
        assert calls == [result["source_call_id"] for result in results], file
        referred += [ref for result in results for ref in result.get("subagent_trajectory_ref", [])]
    assert referred == [{"trajectory_id": agent["trajectory_id"]} for agent in subagents], file
    metrics = [step.get("metrics") or step.get("extra", {}).get("metrics", {}) for step in steps]
    for name in ("prompt_tokens", "completion_tokens", "cached_tokens"):
        assert root["final_metrics"][f"total_{name}"] == sum(m.get(name, 0) for m in metrics), file


def check_junit(run: Path) -> None:
    counts = json.loads((run / "summary.json").read_text())["trials"]
    (suite,) = JUnitXml.fromfile(str(run / "junit.xml"))
    kinds = [type(result) for case in suite for result in case.result]
    expected = (counts["planned"], counts["failed"], counts["errors"])
    assert (
        len({case.name for case in suite}),
        kinds.count(Failure),
        kinds.count(Error),
    ) == expected
    assert (suite.tests, suite.failures, suite.errors) == expected
    print(f"junitparser reads {suite.tests} cases of {run.name}")


def check_markdown(hostile: Path) -> None:
    blocks = MarkdownIt("commonmark").enable("table").parse((hostile / "summary.md").read_text())
    tokens = blocks + [child for block in blocks for child in block.children or []]
    assert not {"html_block", "html_inline", "link_open", "image"} & {
        token.type for token in tokens
    }
    holders = {token.type for token in tokens if "pwned" in token.content} - {"inline"}
    assert holders == {"code_inline", "fence"}, holders
    print("markdown-it finds hostile text only in code")


if __name__ == "__main__":
    mixed, hostile, large = (
        Path(sys.argv[1], "runs", name) for name in ("mixed", "hostile", "large")
    )
    check_atif([mixed, hostile])
    for run in (mixed, hostile, large):
        check_junit(run)
    check_markdown(hostile)
