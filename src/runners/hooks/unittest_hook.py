"""Writes the result of each test of `python -m unittest` to nano's report."""

import os
import sys
from typing import Any

STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "error",
    "addSkip": "skipped",
    "addExpectedFailure": "xfailed",
    "addUnexpectedSuccess": "failed",
}


def module_file(name: str) -> "str | None":
    """The file of a module, or of a name inside one, even if it could not be imported."""
    while name:
        if name in sys.modules:
            file = getattr(sys.modules[name], "__file__", None)
            return file and os.path.abspath(file)
        for folder in sys.path:
            file = os.path.abspath(os.path.join(folder, *name.split(".")) + ".py")
            if os.path.exists(file):
                return file
        name = name.rpartition(".")[0]
    return None


def describe(test: Any, status: str) -> "dict[str, object]":
    name = test.id()
    if type(test).__name__ == "_SubTest":
        test = test.test_case
        name = test.id() + "[" + name[len(test.id()) :].strip(" ()[]") + "]"
    module = type(test).__module__
    is_placeholder = module in ("unittest.loader", "unittest.suite")
    if module == "unittest.loader":
        name = module = test._testMethodName
    elif module == "unittest.suite":
        # Such as "setUpClass (shop.tests.Cart)".
        module = name.partition("(")[2].rstrip(")")
    is_load_error = is_placeholder and status == "error"
    return {"name": name, "file": module_file(module), "status": status, "loadError": is_load_error}


def watch(result: Any, report: Any) -> None:
    events = {}

    def add(test: Any, status: str) -> None:
        if type(test).__name__ == "_SubTest":
            add(test.test_case, "passed" if status == "skipped" else status)
        if events.get(test.id(), {}).get("status") not in ("failed", "error"):
            events[test.id()] = describe(test, status)

    def before(method: str, action: Any) -> None:
        original = getattr(result, method)

        def both(*arguments: Any) -> Any:
            action(*arguments)
            return original(*arguments)

        setattr(result, method, both)

    def finish() -> None:
        report.write([*events.values(), {"finished": not result.shouldStop}])

    for method, status in STATUSES.items():
        before(method, lambda test, *_, status=status: add(test, status))
    before("addSubTest", lambda _, subtest, error: add(subtest, "failed" if error else "passed"))
    before("stopTestRun", finish)


def attach(module: Any, new_report: Any) -> None:
    """Watches the first run only. Later ones are run by tests."""
    parse_arguments = module.TestProgram.parseArgs
    run_tests = module.TestProgram.runTests
    runner = module.runner.TextTestRunner

    def start(program: Any, *arguments: Any) -> None:
        module.TestProgram.parseArgs = parse_arguments
        main = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None)
        if main == "unittest.__main__" and "NANO_REPORTS" in os.environ:
            report = new_report("unittest")
            program.runTests = lambda: run(program, report)
        parse_arguments(program, *arguments)

    def run(program: Any, report: Any) -> None:
        original = runner._makeResult

        def make_result(self: Any) -> Any:
            runner._makeResult = original
            result = original(self)
            watch(result, report)
            return result

        runner._makeResult = make_result
        run_tests(program)

    module.TestProgram.parseArgs = start
