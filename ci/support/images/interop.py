"""The `images` check of ci/interop. Each step ends the check if nano does not do as expected."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from registry import INSTALLED, Layer, Registry, serve
from user import User

# What a careless copy of the cache would lose: a deleted file, a replaced folder and an owner.
DOCKERFILE = """\
FROM busybox:tiny
RUN rm /etc/deleted && rm -r /opt/replaced && mkdir /opt/replaced
RUN mkdir -m 700 /owned && touch /owned/file && chown -R 1234:1234 /owned
WORKDIR /srv/work
COPY number .
"""
TESTS = """\
#!/bin/sh
[ ! -e /etc/deleted ] && [ ! -e /opt/replaced/old ] && intact=1
[ "$(cat number)" = 42 ] && doubled=1
[ -e too-much ] && doubled=7
[ -e no-reward ] && exit
echo "{\\"intact\\": ${intact:-0}, \\"doubled\\": ${doubled:-0}}" >/logs/verifier/reward.json
"""
DOUBLE = "echo $(($(cat number) * 2)) >next && mv next number"
HARBOR_TASK = {
    "task.toml": '[environment]\nnetwork_mode = "no-network"\n',
    "instruction.md": "Double the number.\n",
    "environment/Dockerfile": DOCKERFILE,
    "environment/number": "21\n",
    "tests/test.sh": TESTS,
    "solution/solve.sh": f"#!/bin/sh\n{DOUBLE}\n",
}


def expect(holds: object, what: str, evidence: object) -> None:
    if not holds:
        raise SystemExit(f"Expected that {what}, but got:\n{evidence}")
    print(f"  {what}", flush=True)


def push_base(registry: Registry) -> str:
    busybox = INSTALLED / "busybox"
    programs = subprocess.check_output([busybox, "--list"], text=True).split()
    links = {f"bin/{name}": "busybox" for name in programs if name != "busybox"}
    folders = dict.fromkeys(["bin/", "etc/", "root/", "tmp/"], b"")
    accounts = {"etc/passwd": b"root:x:0:0::/root:/bin/sh\n", "etc/group": b"root:x:0:\n"}
    layers = [
        Layer.of({**folders, **accounts, "bin/busybox": busybox.read_bytes()}, links),
        Layer.of({"etc/deleted": b"", "opt/": b"", "opt/replaced/": b"", "opt/replaced/old": b""}),
    ]
    return registry.push("library/busybox:tiny", layers, env=["FROM_IMAGE=yes"])


def pull(user: User, registry: Registry, digest: str) -> None:
    (user.home / "plain").mkdir()
    manifest = {
        "prompt": "Write the variable.",
        "image": f"{registry.host}/library/busybox:tiny",
        "oracle": 'test "$(cat seen)" = "yes 0"',
    }
    (user.home / "plain/task.yaml").write_text(json.dumps(manifest))

    def trial() -> Any:
        return user.play("plain", ['echo "$FROM_IMAGE $(id -u)" >seen'])

    result = trial()
    expect(result["verdict"] == "error", "a pull with no login is an ERROR", result)
    registry.login(user.home, "wrong")
    result = trial()
    expect(result["verdict"] == "error", "so is one with a wrong password", result)
    registry.login(user.home)
    result = trial()
    expect(result["verdict"] == "pass", "a task passes as root in the pulled image", result)
    expect(result["image"]["digest"] == digest, "the result has the registry's digest", result)


def solve(user: User, *flags: str) -> Any:
    return user.play("tasks/double", [DOUBLE, "stat -c %u /owned/file >owner"], *flags)


def is_solved_and_intact(user: User, result: Any) -> bool:
    owner = "1234\n" if user.has_range else "0\n"
    return bool(result["verdict"] == "pass" and result["files"]["owner"] == owner)


def build(user: User, mirrors: list[str]) -> None:
    for name, content in HARBOR_TASK.items():
        (user.home / "double" / name).parent.mkdir(parents=True, exist_ok=True)
        (user.home / "double" / name).write_text(content)
    user.succeed(["nano", "import", "harbor", "double", "tasks"])
    report = user.result("check", "tasks", *mirrors)
    expect(report["status"] == "sound", "an imported Harbor task is sound", report)
    result = solve(user, *mirrors)
    expect(is_solved_and_intact(user, result), "its build has the right files and owners", result)
    result = user.play("tasks/double", ["true"], *mirrors)
    expect(result["score"] == 0.5, "one reward of two scores 0.5", result)
    result = user.play("tasks/double", ["touch too-much"], *mirrors)
    expect("a reward of 7" in str(result["error"]), "a reward above 1 is an ERROR", result)
    user.succeed(["nano", "import", "harbor", "double", "system", "--grading", "system"])
    forge = """echo '{"reward": 1}' >/logs/verifier/reward.json && touch no-reward"""
    result = user.play("system/double", [forge], *mirrors)
    is_ignored = result["verdict"] == "fail" and "no-reward" in result["files"]
    expect(is_ignored, "a reward that the agent wrote does not count", result)


def carry_cache(user: User, mirrors: list[str]) -> None:
    """The registry has stopped, so a trial can pass only with the cache."""
    shutil.copy("ci/github/cache", user.home / "bin")
    env = {"RUNNER_TEMP": str(user.home / "tmp")}
    cache = user.home / "tmp/nano-cache"
    archive = user.home / "tmp/nano-cache-archive/cache.tar"
    flags = ["--offline", f"--cache-dir={cache}", *mirrors]
    (user.home / ".cache/nano").rename(cache)

    digest = user.succeed(["cache", "pack"], env)
    expect(digest.startswith("digest=") and not cache.exists(), "the action packs it", digest)
    user.succeed(["cache", "unpack"], env)
    result = solve(user, *flags)
    expect(is_solved_and_intact(user, result), "the unpacked cache works offline", result)
    again = user.succeed(["cache", "pack"], env)
    expect(again == digest, "an unchanged cache has the same key", again)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 1024 * 512])
    unpacked = user.run(["cache", "unpack"], env)
    is_dropped = unpacked.returncode == 0 and "damaged" in unpacked.stderr and not cache.exists()
    expect(is_dropped, "an archive that was cut is dropped", unpacked)
    result = solve(user, *flags)
    expect(result["verdict"] == "error", "the image is then missing", result)


def main() -> None:
    for has_range in [True, False]:
        print("With a range of ids:" if has_range else "With one id:", flush=True)
        with tempfile.TemporaryDirectory() as name:
            Path(name).chmod(0o755)
            user = User(Path(name, "home"), has_range)
            with serve(Path(name, "registry")) as registry:
                pull(user, registry, push_base(registry))
                build(user, registry.mirror_flags())
            carry_cache(user, registry.mirror_flags())
            left = list((user.home / "tmp").glob("nano-*"))
            expect(left == [user.home / "tmp/nano-cache"], "nano leaves no temporary files", left)


if __name__ == "__main__":
    main()
