"""An ordinary user who runs nano, with or without a range of subordinate ids."""

import json
import os
import pwd
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ACCOUNT = pwd.getpwnam("nobody")
FIRST_SUBORDINATE_ID = 3_000_000
# The range is written only into a private mount namespace, so the host's files stay as they are.
WITH_RANGE_FILE = 'for kind in uid gid; do mount --bind "$0" /etc/sub$kind || exit; done; exec "$@"'
# How this host reaches package registries. nano hands these to commands that have the network.
NETWORK_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "PIP_INDEX_URL"]
NETWORK_VARIABLES += ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]


class User:
    """Works in `home`, which is made here. Only root can become this user."""

    def __init__(self, home: Path, has_range: bool) -> None:
        self.home = home
        self.has_range = has_range
        (home / "bin").mkdir(parents=True)
        (home / "tmp").mkdir()
        shutil.copy(os.environ["NANO"], home / "bin/nano")
        self.range_file = home.with_suffix(".subid")
        line = f"{ACCOUNT.pw_name}:{FIRST_SUBORDINATE_ID}:65536\n"
        self.range_file.write_text(line if has_range else "")
        os.chown(home, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        os.chown(home / "tmp", ACCOUNT.pw_uid, ACCOUNT.pw_gid)

    def run(
        self, argv: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        prefix: list[str | Path] = ["unshare", "--mount", "sh", "-c", WITH_RANGE_FILE]
        prefix += [self.range_file, "setpriv", f"--reuid={ACCOUNT.pw_uid}"]
        prefix += [f"--regid={ACCOUNT.pw_gid}", "--clear-groups"]
        clean = {
            "PATH": f"{self.home}/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            **{name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ},
            **(env or {}),
        }
        return subprocess.run(
            [*prefix, *argv],
            cwd=self.home,
            env=clean,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def succeed(self, argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
        """Returns the output of a command that must exit 0."""
        done = self.run(argv, env)
        if done.returncode != 0:
            raise SystemExit(f"{argv} exited {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def result(self, *arguments: str | Path) -> Any:
        """The one object that nano prints for `--json`, whatever its verdict."""
        done = self.run(["nano", *arguments, "--json"])
        if len(done.stdout.splitlines()) != 1:
            raise SystemExit(f"{arguments} exited {done.returncode}\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    def play(self, task: str, commands: Sequence[str], *flags: str) -> Any:
        """The result of a trial in which a scripted agent runs these commands."""
        turns: list[object] = [
            {"calls": [{"tool": "Bash", "input": {"command": line}}]} for line in commands
        ]
        cassette = {"version": 1, "source": "scripted", "turns": [*turns, {"text": "Done."}]}
        (self.home / "cassette.yaml").write_text(json.dumps(cassette))
        return self.result("run", task, "--cassette", "cassette.yaml", *flags)
