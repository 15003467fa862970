"""The works `node`, `image` and `harbor`: what a cached setup and an image cost, once warm."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import registry
from measure import CLEAN, NANO, Sample, medians, run
from work import BROKEN, COMMANDS, FIXED, ORACLE, PROMPT, write_cassette, write_files

MIN_INSTALLED_FILES = 10_000
SUM_JS = "module.exports = (a, b) => a + b;\n"
SUM_TEST = "const sum = require('../src/sum');\ntest('adds', () => expect(sum(2, 3)).toBe(5));\n"
JEST = "node_modules/.bin/jest"
BASE = "library/stand-in:1"


@dataclass
class Comparison:
    """nano's median time beside another, and the most that the first may be of the second."""

    work: str
    who: str
    seconds: float
    other_seconds: float
    max_ratio: float


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def passing_trial(folder: Path, env: dict[str, str], *arguments: str | Path) -> Sample:
    sample = run([NANO, "run", *arguments, "--json"], folder, env)
    assert json.loads(sample.stdout)["verdict"] == "pass", sample.stdout
    shutil.rmtree(folder / ".nano")
    return sample


def node(folder: Path, tiers: list[str], rounds: int) -> Iterator[Comparison]:
    installed = Path(os.environ["TOOLS"], "bench-node/node_modules")
    count = sum(len(files) for _, _, files in os.walk(installed))
    assert count >= MIN_INSTALLED_FILES, count
    path = f"{Path(shutil.which('node') or '').parent}:{CLEAN['PATH']}"
    env = {"PATH": path}
    project = {"package.json": "{}\n", "src/sum.js": SUM_JS, "test/sum.test.js": SUM_TEST}
    alone = write(folder / "alone", project)
    shutil.copytree(installed, alone / "node_modules", symlinks=True)
    # The copy stands in for `npm ci`. A warm cache runs neither.
    setup = {"run": f"cp -R {shlex.quote(str(installed))} .", "cache": ["package.json"]}
    manifest = {"prompt": "sum subtracts. Fix it.", "setup": setup, "oracle": JEST}
    task = write(folder / "node", {**project, "src/sum.js": SUM_JS.replace("+", "-")})
    write(task, {"task.yaml": json.dumps(manifest), "solution/src/sum.js": SUM_JS})
    edits = ["cat test/sum.test.js", "cat src/sum.js", "sed -i 's/ - / + /' src/sum.js"]
    write_cassette(task / "cassette.yaml", edits)

    def oracle() -> Sample:
        """As under nano, Jest finds no cache of its own."""
        with tempfile.TemporaryDirectory() as fresh:
            return run([alone / JEST], alone, {**env, "HOME": fresh, "TMPDIR": fresh})

    oracle_runs: dict[str, int] = {}

    def check(tier: str, *flags: str) -> Sample:
        sample = run([NANO, "check", task, "--json", "--jobs=1", *flags], folder, env)
        report = json.loads(sample.stdout)
        assert report["status"] == "sound" and report["cassette"], report
        cheats = report["cheats"]["tried"] - report["cheats"]["undone"]
        oracle_runs[tier] = report["untouched"]["runs"] + report["solution"]["runs"] + cheats + 1
        return sample

    contenders: dict[str, Callable[[], Sample]] = {"oracle": oracle}
    for tier in tiers:
        flags = [f"--sandbox={tier}", f"--allow-read={installed}", "--cache-dir=cache"]
        contenders[f"run {tier}"] = partial(passing_trial, folder, env, task, "--replay", *flags)
        contenders[f"check {tier}"] = partial(check, tier, *flags)
    times = medians(contenders, rounds)
    for tier in tiers:
        work = f"A replayed trial with {count} installed files against its oracle"
        yield Comparison(work, tier, times[f"run {tier}"], times["oracle"], 1.3)
        runs = oracle_runs[tier]
        work = f"`check` of it against {runs} runs of its oracle"
        yield Comparison(work, tier, times[f"check {tier}"], runs * times["oracle"], 1.3)


def image(folder: Path, model_env: dict[str, str], rounds: int) -> Iterator[Comparison]:
    env = {**model_env, "HOME": str(folder)}
    with registry.serve(folder / "registry") as server:
        server.push(BASE, [registry.Layer.stand_in()])
        server.login(folder)
        contenders = {}
        for name, keys in [("image", {"image": f"{server.host}/{BASE}"}), ("plain", {})]:
            task = write_files(folder / name)
            write(task, {"task.yaml": json.dumps({"prompt": PROMPT, "oracle": ORACLE, **keys})})
            contenders[name] = partial(passing_trial, folder, env, task, "--sandbox=namespaces")
        times = medians(contenders, rounds)
    work = "One task in an image against without one"
    yield Comparison(work, "namespaces", times["image"], times["plain"], 1.5)


def harbor(folder: Path, rounds: int) -> Iterator[Comparison]:
    """Both fix the file with one command in a prebuilt image, and run the same tests."""
    with registry.serve(folder / "registry") as server:
        name = f"{server.host}/{BASE}"
        start = registry.Layer.of({"app/": b"", "app/sum.sh": BROKEN.encode()})
        server.push(BASE, [registry.Layer.stand_in(), start], workdir="/app")
        server.login(folder)
        reward = f'[ "$(cat sum.sh)" = {shlex.quote(FIXED.strip())} ] && reward=1'
        files = {
            "task.toml": f'[environment]\ndocker_image = "{name}"\n',
            "instruction.md": PROMPT,
            "tests/test.sh": f"#!/bin/sh\n{reward}\necho ${{reward:-0}} >/logs/verifier/reward.txt\n",
            "solution/solve.sh": f"#!/bin/sh\n{COMMANDS[2]}\n",
        }
        source = write(folder / "sum", files)
        (source / "environment").mkdir()
        run([NANO, "import", "harbor", source, "tasks"], folder)
        write_cassette(folder / "tasks/sum/cassette.yaml", [COMMANDS[2]])
        peer = podman_settings(folder, server)
        run(["podman", "pull", "--quiet", name], folder, peer)
        try:
            nano = partial(passing_trial, folder, {"HOME": str(folder)}, "tasks/sum", "--replay")
            times = medians({"nano": nano, "harbor": partial(harbor_run, source, peer)}, rounds)
        finally:
            run(["podman", "rmi", "--all", "--force"], folder, peer)
    work = "A Harbor task against `harbor run` on podman"
    yield Comparison(work, "namespaces", times["nano"], times["harbor"], 1 / 10)


def podman_settings(folder: Path, server: registry.Registry) -> dict[str, str]:
    """Variables that give podman a store of its own, and nothing to set up for the network."""
    files = {
        "CONTAINERS_CONF": '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
        f'[engine]\nruntime = "runc"\nevents_logger = "file"\ntmp_dir = "{folder}/podman/tmp"\n',
        "CONTAINERS_STORAGE_CONF": f'[storage]\ndriver = "overlay"\nrunroot = "{folder}/podman/run"\n'
        f'graphroot = "{folder}/podman/store"\n[storage.options.overlay]\nskip_mount_home = "true"\n',
        "CONTAINERS_REGISTRIES_CONF": f'[[registry]]\nlocation = "{server.host}"\ninsecure = true\n',
    }
    # Without SIGKILL, podman would wait ten seconds for each container to stop.
    service = "services: {main: {network_mode: host, stop_signal: SIGKILL}}\n"
    write(folder, {**files, "compose.yaml": service})
    return {
        **{name: str(folder / name) for name in files},
        "PATH": f"{registry.INSTALLED}/harbor/bin:{registry.PATH}",
        "HOME": str(folder),
        "HARBOR_TELEMETRY": "0",
    }


def harbor_run(task: Path, env: dict[str, str]) -> Sample:
    with tempfile.TemporaryDirectory() as jobs:
        argv: list[str | Path] = ["harbor", "run", "-p", task, "-a", "oracle", "-e", "podman"]
        argv += ["--extra-docker-compose", "compose.yaml", "--jobs-dir", jobs]
        sample = run(argv, task.parent, env)
        rewards = [file.read_text() for file in Path(jobs).glob("*/*/verifier/reward.txt")]
        assert rewards == ["1\n"], sample.stdout
    return sample
