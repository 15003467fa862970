"""Runs a HumanEval test against solution.py, which is loaded only in a child process.

So nothing in solution.py can end the test early, and only plain data is ever compared.
"""

import json
import os
import pickle
import subprocess
import sys
from typing import Any, NoReturn


class PlainData(pickle.Unpickler):
    """Refuses every class, so that a result cannot bring its own idea of equality."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise AssertionError(f"the result holds a {module}.{name}, which is not plain data")


def plain(value: Any) -> Any:
    """Turns subclasses, such as Counter and named tuples, into the built-in types they equal."""
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    for container in (list, tuple, set, frozenset):
        if isinstance(value, container):
            return container(map(plain, value))
    for scalar in (bool, int, float, str):
        if isinstance(value, scalar):
            return scalar(value)
    return value


def serve(entry_point: str) -> None:
    """The child: answers calls on private copies of stdin and stdout."""
    calls, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.append(os.getcwd())
    function = getattr(__import__("solution"), entry_point)
    while calls.peek(1):
        args, kwargs = pickle.load(calls)
        results.write(pickle.dumps(plain(function(*args, **kwargs))))
        results.flush()


def judge() -> None:
    with open("problem.json", encoding="utf-8") as file:
        problem = json.load(file)
    os.remove("problem.json")  # it holds the expected values
    command = [sys.executable, "-I", __file__, problem["entry_point"]]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def candidate(*args: Any, **kwargs: Any) -> Any:
        try:
            child.stdin.write(pickle.dumps((args, kwargs)))
            child.stdin.flush()
            return PlainData(child.stdout).load()
        except (EOFError, BrokenPipeError):
            sys.exit("solution.py ended without a result")

    # Some tests call helpers of the prompt. They get the originals, not the agent's.
    scope: dict[str, Any] = {"__name__": "problem"}
    exec(problem["reference"], scope)  # noqa: S102
    scope[problem["entry_point"]] = candidate
    exec(problem["test"], scope)  # noqa: S102
    scope["check"](candidate)
    print("all checks passed")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        serve(sys.argv[1])
    else:
        judge()
