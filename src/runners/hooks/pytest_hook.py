"""A pytest plugin that writes each test's result to nano's report."""

import os
from typing import Any

# Of the results of one test's phases, the one that is latest in this list stands.
STATUSES = ["passed", "xfailed", "skipped", "error", "failed"]


class Plugin:
    def __init__(self, config: Any, report: Any) -> None:
        self.config = config
        self.report = report
        self.events = {}
        self.is_interrupted = False

    def add(self, node: str, status: str, is_load_error: bool = False) -> None:
        known = self.events.get(node, {}).get("status", "passed")
        root = getattr(self.config, "rootpath", None) or self.config.rootdir
        self.events[node] = {
            "name": node,
            "file": os.path.join(str(root), node.split("::")[0]),
            "status": max(known, status, key=STATUSES.index),
            "loadError": is_load_error,
        }

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.add(report.nodeid, "error" if report.failed else "skipped", report.failed)

    def pytest_runtest_logreport(self, report: Any) -> None:
        node = report.nodeid
        subtest = getattr(report, "context", None)
        if hasattr(subtest, "kwargs"):
            node += "[" + " ".join(str(it) for it in (subtest.msg, subtest.kwargs) if it) + "]"
        if report.failed:
            self.add(node, "failed" if report.when == "call" else "error")
        elif report.skipped:
            self.add(node, "xfailed" if hasattr(report, "wasxfail") else "skipped")
        elif report.when == "call":
            self.add(node, "passed")
            self.events[node]["mayFail"] = hasattr(report, "wasxfail")

    def pytest_keyboard_interrupt(self) -> None:
        """`pytest.exit(returncode=0)` comes here too."""
        self.is_interrupted = True

    def pytest_unconfigure(self) -> None:
        self.report.write([*self.events.values(), {"finished": not self.is_interrupted}])


def attach(module: Any, new_report: Any) -> None:
    """Adds the plugin to the first session only. Later ones are run by tests."""
    original = module.get_config

    def get_config(*arguments: Any, **options: Any) -> Any:
        module.get_config = original
        config = original(*arguments, **options)
        if "NANO_REPORTS" in os.environ:
            config.pluginmanager.register(Plugin(config, new_report("pytest")), "nano-report")
        return config

    module.get_config = get_config
