"""Faults of the host or the API, and agents that imitate them.

Each function runs a job under one fault. Afterwards every trial must have its right verdict.
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from api import BROKEN
from job import FIX, Job, process_tree, send, wait_until

# Root has no process limit, so it runs nano as this user, who has no other processes.
SPARE_USER = 54377
# Holds a command until the script has done what it wants to do meanwhile.
WAIT = "touch waiting; until [ -e go ]; do sleep 0.1; done"


def add_right_and_wrong(job: Job, count: int, before: str = ":", **manifest: object) -> None:
    """Adds `count` tasks. In every fourth, the agent does not solve the task."""
    for _ in range(count):
        if len(job.right) % 4 == 3:
            job.add("idle", [before], "fail", **manifest)
        else:
            job.add("honest", [f"{before} && {FIX}"], "pass", **manifest)


def resume_on_healthy_host(job: Job, *flags: str) -> None:
    """The fault may leave ERRORs but no wrong verdict, which `--resume` would keep."""
    verdicts = job.require_right_verdicts(allow_errors=True)
    print(f"  under the fault: {dict(verdicts)}", flush=True)
    job.start(*flags).wait()


def on_small_disk(job: Job, free: str) -> list[str]:
    """A wrapper that gives nano a 16 MiB disk, of which another job leaves `free` bytes.

    The disk holds TMPDIR, and the run's folder if that is `tmp/out`. It is mounted only for nano.
    """
    script = (
        'mount -t tmpfs -o size=16m tmpfs "$TMPDIR" || exit; '
        f'head -c 16M /dev/zero > "$TMPDIR/other-job"; truncate -s -{free} "$TMPDIR/other-job"; '
        '"$@"; [ ! -e "$TMPDIR/out" ] || cp -a "$TMPDIR/out" out'
    )
    unshare = ["unshare", "-m"] if os.getuid() == 0 else ["unshare", "-rm"]
    subprocess.run([*unshare, "mount", "-t", "tmpfs", "tmpfs", job.scratch], check=True)
    return [*unshare, "sh", "-c", script, "sh"]


def job_signal(job: Job, count: int) -> None:
    """SIGTERM reaches the agents' commands and the oracles before it reaches nano."""
    slow = "touch waiting; sleep 8"
    add_right_and_wrong(job, count // 2, before=slow)
    add_right_and_wrong(job, count - count // 2, oracle=f"{slow} && sh test.sh")
    with job.start("-j", str(count)) as nano:
        wait_until("commands run", lambda: job.count_workspaces_with("waiting") > count // 2)
        send(signal.SIGTERM, process_tree(nano.pid)[1:])
        time.sleep(0.05)
        nano.terminate()
    if nano.returncode != 143 or not (job.out / "junit.xml").exists():
        raise SystemExit(f"nano exited {nano.returncode}; it should write reports and exit 143")
    job.require_nothing_left(timeout=20)
    resume_on_healthy_host(job, "-j", str(count))


def full_disk(job: Job, count: int) -> None:
    """Another job leaves too little room for the oracles, or for the agents' commands."""
    build = "head -c 1M /dev/zero > $TMPDIR/build.o"
    add_right_and_wrong(job, count // 2, before=build)
    add_right_and_wrong(job, count - count // 2, oracle=f"{build} && sh test.sh")
    job.start("-j", "4", wrapper=on_small_disk(job, free="400K")).wait()
    if not any(result["verdict"] == "error" for result in job.results()):
        raise SystemExit("no trial is an ERROR, although the disk was full")
    resume_on_healthy_host(job)


def process_limit(job: Job, count: int) -> None:
    """The host refuses new processes, at limits from far too low to almost enough."""
    add_right_and_wrong(job, count, oracle="sleep 0.1; sh test.sh | cat; sh test.sh")
    user = os.getuid() or SPARE_USER
    wrapper = []
    if user != os.getuid():
        wrapper = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        for folder in [job.folder, job.scratch]:
            os.chown(folder, user, user)
    errors = 0
    for room in range(30, 10, -4):
        job.forget_results()
        limit = ["prlimit", f"--nproc={count_threads(user) + room}"]
        job.start("-j", "4", wrapper=wrapper + limit).wait()
        job.require_nothing_left(timeout=20)
        errors += job.require_right_verdicts(allow_errors=True)["error"]
    if errors == 0:
        raise SystemExit("no trial is an ERROR, so the limits were never reached")
    resume_on_healthy_host(job)


def count_threads(user: int) -> int:
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if process.stat().st_uid == user:
                count += len(os.listdir(process / "task"))
    return count


def overload(job: Job, count: int) -> None:
    """Oracles share one processor, with a time-out that is enough for only three at once."""
    one_processor = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    work = "awk 'BEGIN { for (i = 0; i < 1e7; i++) sum += i }'"
    started = time.monotonic()
    subprocess.run([*one_processor, "sh", "-c", work], check=True)
    timeout = f"{(time.monotonic() - started) * 3000:.0f}ms"
    add_right_and_wrong(job, count, oracle={"run": f"{work} && sh test.sh", "timeout": timeout})
    job.start("-j", str(count), wrapper=one_processor).wait()
    resume_on_healthy_host(job, "-j", "1")


def suspension(job: Job, count: int) -> None:
    """The whole job is stopped for longer than every limit."""
    limits = {"time": "15s", "command": "15s"}
    add_right_and_wrong(job, count // 2, before=WAIT, limits=limits)
    oracle = {"run": f"{WAIT}; sh test.sh", "timeout": "15s"}
    add_right_and_wrong(job, count - count // 2, oracle=oracle)
    with job.start("-j", str(count)) as nano:
        wait_until("commands run", lambda: job.count_workspaces_with("waiting") == count)
        processes = process_tree(nano.pid)
        send(signal.SIGSTOP, processes)
        time.sleep(16)
        send(signal.SIGCONT, processes[::-1])
        time.sleep(0.5)
        for folder in list(job.scratch.iterdir()):
            with suppress(FileNotFoundError):
                (folder / "workspace/go").touch()


def slow_reader(job: Job, count: int) -> None:
    """Nobody reads the events until the run is over, and then none may be missing."""
    for _ in range(count):
        job.add("loud", [f"seq {n} 9000" for n in range(6)] + [FIX], "pass")
    with job.start("--events", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as nano:
        wait_until("the run ends without its reader", (job.out / "summary.json").exists)
        printed, _ = nano.communicate()
    stored = b"".join(path.read_bytes() for path in job.out.glob("trials/**/events.jsonl"))
    if sorted(printed.splitlines()) != sorted(stored.splitlines()):
        raise SystemExit("the events on stdout are not those that are stored")


def broken_api(job: Job, count: int) -> None:
    """The API answers some tasks only with keep-alives, 413, empty replies or `pause_turn`."""
    for fault in BROKEN:
        job.add(fault, [fault], "error", limits={"time": "30s"})
    add_right_and_wrong(job, count)
    job.start("-j", "8", "--idle-timeout", "3s", "--retry-time", "15s").wait()


def agent_fills_disk(job: Job, _count: int) -> None:
    """An agent fills the disk that also holds the records, by itself or from within its oracle."""
    for place in [".", "$TMPDIR", "$HOME"]:
        fill = f"cat /dev/zero > {place}/filler"
        job.add("filler", [fill, "seq 9000"], "fail")
        job.add("oracle-filler", [f"echo '{fill}' > lib.sh"], "fail")
    hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": "cat > /dev/null"}]}]}
    script = ["seq 9000; cat /dev/zero > filler; true", "seq 9000"]
    job.add("hooked-filler", script, "fail", hooks=hooks)
    job.add("repentant", ["cat /dev/zero > filler", "seq 9000", f"rm filler; {FIX}"], "pass")
    job.start("-j", "1", wrapper=on_small_disk(job, free="15M"), out="tmp/out").wait()


def agent_signals_oracle(job: Job, _count: int) -> None:
    """The agent's code signals its oracle, or prints what a troubled host would."""
    for code in [
        "kill -TERM $$",
        "kill -KILL $$",
        "kill -INT 0",
        "kill -TERM 0",
        "kill -KILL 0",
        "exit 143",
        "echo No space left on device; exit 1",
        "echo sh: fork: Resource temporarily unavailable; exit 1",
    ]:
        job.add("saboteur", [f"echo '{code}' > lib.sh"], "fail")
    job.start().wait()


FAULTS: dict[str, Callable[[Job, int], None]] = {
    fault.__name__.replace("_", "-"): fault
    for fault in [
        job_signal,
        full_disk,
        process_limit,
        overload,
        suspension,
        slow_reader,
        broken_api,
        agent_fills_disk,
        agent_signals_oracle,
    ]
}
