"""Running a command with a clean environment, and measuring it."""

import os
import resource
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

NANO = os.environ["NANO"]
CLEAN = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
MIB = 1024 * 1024


@dataclass
class Sample:
    seconds: float
    stdout: str
    cpu_seconds: float


def cpu_time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None) -> Sample:
    """Times a whole process, which must succeed. Its output goes to files, so that nobody waits."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        used = cpu_time_of_children()
        started = time.perf_counter()
        status = subprocess.call(
            argv,
            cwd=cwd,
            env={**CLEAN, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
        )
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if status != 0:
            raise SystemExit(
                f"{argv} exited {status}\n{out.read()[-2000:]!r}\n{err.read()[-2000:]!r}"
            )
        return Sample(seconds, out.read().decode(), cpu_time_of_children() - used)


def medians(contenders: Mapping[str, Callable[[], Sample]], rounds: int) -> dict[str, float]:
    """Alternates the commands, so that load affects all equally. The first round is a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            times[name].append(contender().seconds)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


@contextmanager
def peak_rss() -> Iterator[tuple[list[str], Callable[[], float]]]:
    """A prefix for a command, and then the MiB of its largest process.

    Python's own `wait4` would count the pages of the forked interpreter.
    """
    with tempfile.NamedTemporaryFile("r") as file:
        yield ["/usr/bin/time", "-f", "%M", "-o", file.name], lambda: int(file.read()) / 1024


def descendants(pid: int) -> Iterator[int]:
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


@contextmanager
def peak_of_all(leave_out: int) -> Iterator[list[float]]:
    """Samples, in MiB, the proportional set size of all our descendants together."""
    samples = [0.0]
    done = threading.Event()

    def pss(pid: int) -> int:
        try:
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
            return int(rollup[rollup.index("Pss:") + 1])
        except (FileNotFoundError, ProcessLookupError, ValueError):
            return 0

    def sample() -> None:
        while not done.wait(0.25):
            try:
                pids = [pid for pid in descendants(os.getpid()) if pid != leave_out]
            except (FileNotFoundError, ProcessLookupError):
                continue
            samples.append(sum(map(pss, pids)) / 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


@dataclass
class Model:
    pid: int
    env: dict[str, str]


@contextmanager
def serve(cassette: Path, *flags: str) -> Iterator[Model]:
    """`nano serve`, and the variables that point a client at it."""
    argv = [NANO, "serve", str(cassette), *flags]
    with subprocess.Popen(
        argv, env=CLEAN, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout
        url = server.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), url
        try:
            yield Model(server.pid, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key"})
        finally:
            server.kill()
