"""Attaches nano's hooks to a test runner when Python imports it, and changes nothing else.

Python runs this file at start-up, because its folder is first on PYTHONPATH.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)


class Report:
    """The report of one run. Making it hides nano's hooks from the processes that tests start."""

    def __init__(self, runner: str) -> None:
        import json

        self.dumps = json.dumps
        self.process = os.getpid()
        name = runner + "." + str(self.process) + "-" + str(id(self))
        self.path = os.path.join(os.environ.pop("NANO_REPORTS"), name)
        folders = [it for it in os.environ.pop("PYTHONPATH", "").split(":") if it != FOLDER]
        if any(folders):
            os.environ["PYTHONPATH"] = ":".join(folders)
        self.write([])

    def write(self, events: "list[dict[str, object]]") -> None:
        # A test may fork, or delete temporary files.
        if os.getpid() == self.process and os.path.isdir(os.path.dirname(self.path)):
            with open(self.path, "a") as file:
                file.writelines(self.dumps(event) + "\n" for event in events)


class Finder:
    """Calls a hook's `attach` once the runner's module has been imported."""

    def __init__(self) -> None:
        self.hooks = {"_pytest.config": "pytest_hook.py", "unittest.main": "unittest_hook.py"}

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self.hooks:
            return None
        hook = os.path.join(FOLDER, self.hooks.pop(name))
        if "NANO_REPORTS" not in os.environ or not os.path.exists(hook):
            return None
        from importlib import util

        spec = util.find_spec(name)
        load = getattr(getattr(spec, "loader", None), "exec_module", None)
        if load is None:
            return None

        def load_and_attach(module: object) -> None:
            del spec.loader.exec_module
            load(module)
            hook_spec = util.spec_from_file_location("nano_hook", hook)
            hook_module = util.module_from_spec(hook_spec)
            hook_spec.loader.exec_module(hook_module)
            hook_module.attach(module, Report)

        spec.loader.exec_module = load_and_attach
        return spec


def import_the_real_one() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = ours
        if error.name != __name__:
            raise


sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
sys.meta_path.insert(0, Finder())
import_the_real_one()
