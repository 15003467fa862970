"""Prints the figures of docs/performance.md. Every run is checked to have really fixed the file."""

import argparse
import fcntl
import http.server
import json
import os
import shutil
import socket
import statistics
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import environments
import peers
from measure import CLEAN, MIB, NANO, Model, Sample, medians, peak_of_all, peak_rss, run, serve
from work import COMMANDS, FIXED, FLOOR, NEW_GRADER, write_cassette, write_files, write_task

TIERS = ["namespaces", "landlock"]
MAX_AGENT_RATIO = 1.25
MAX_PROXY_SECONDS = 0.002
CPUS = len(os.sched_getaffinity(0))


def report(work: str, who: str, figure: str) -> None:
    print(f"| {work} | {who} | {figure} |", flush=True)


def report_times(work: str, times: dict[str, float]) -> None:
    for who, seconds in times.items():
        amount = f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
        report(work, who, f"{amount}, {seconds / times['floor']:.2f}x the floor")


class Bench:
    def __init__(self, folder: Path, model: Model, with_peers: bool, rounds: int | None) -> None:
        self.folder, self.model, self.with_peers = folder, model, with_peers
        self.rounds = rounds
        self.files = write_files(folder / "files")
        self.task = write_task(folder / "task")
        self.floor_script = folder / "floor.sh"
        self.floor_script.write_text(FLOOR)
        self.missed_targets: list[str] = []

    def nano(
        self,
        path: Path,
        trials: int,
        *flags: str,
        model: Model | None = None,
        prefix: Sequence[str] = (),
    ) -> Sample:
        argv = [*prefix, NANO, "run", str(path), "--json", *flags]
        sample = run(argv, self.folder, (model or self.model).env)
        results = map(json.loads, sample.stdout.splitlines())
        fixed = [r["verdict"] == "pass" and r["files"] == {"sum.sh": FIXED} for r in results]
        assert fixed == [True] * trials, sample.stdout[-2000:]
        shutil.rmtree(self.folder / ".nano")
        return sample

    def in_each_tier(self, path: Path, trials: int) -> dict[str, Callable[[], Sample]]:
        return {
            f"nano, {tier}": partial(self.nano, path, trials, "--sandbox", tier) for tier in TIERS
        }

    def floor(self, source: Path, count: int = 1) -> Sample:
        many = f'yes "$2" | head -{count} | xargs -P {CPUS} -n 1 sh "$1"'
        argv = ["sh"] if count == 1 else ["sh", "-c", many, "sh"]
        sample = run([*argv, self.floor_script, source], self.folder)
        assert sample.stdout == FIXED * count, sample.stdout
        return sample

    def inspect(self, count: int, prefix: Sequence[str] = ()) -> Sample:
        with serve(write_cassette(self.folder / "inspect.yaml", tool="bash")) as model:
            return peers.inspect(self.files, model, count, prefix)

    def suite(self, count: int, name: str = "suite") -> Path:
        folder = self.folder / f"{name}-{count}"
        for number in range(count):
            write_task(folder / str(number))
        return folder

    def one(self) -> None:
        contenders: dict[str, Callable[[], Sample]] = {
            "floor": partial(self.floor, self.files),
            **self.in_each_tier(self.task, 1),
        }
        if self.with_peers:
            contenders["Claude Code"] = partial(peers.claude_code, self.files, self.model)
        times = medians(contenders, 100)
        if self.with_peers:
            times |= medians({"Inspect": partial(self.inspect, 1)}, 5)
        report_times("One task", times)

    def memory(self) -> None:
        def peak(work: str, who: str, contender: Callable[..., Sample]) -> None:
            with peak_rss() as (prefix, mib):
                contender(prefix=prefix)
                report(work, who, f"{mib():.1f} MiB")

        loud = write_cassette(self.folder / "loud.yaml", ["yes | head -c 1000000000", *COMMANDS])
        with serve(loud) as model:
            for tier in TIERS:
                nano = partial(self.nano, self.task, 1, "--sandbox", tier)
                peak("Peak memory", f"nano, {tier}", nano)
                peak("Peak memory, 1 GB printed", f"nano, {tier}", partial(nano, model=model))
        if self.with_peers:
            peak("Peak memory", "Claude Code", partial(peers.claude_code, self.files, self.model))
            peak("Peak memory", "Inspect", partial(self.inspect, 1))

    def request(self) -> None:
        class Scale(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                size = len(self.rfile.read(int(self.headers["content-length"])))
                report("First request", "nano", f"{size} bytes")
                self.send_error(400)

            def log_message(self, format: str, *args: object) -> None:
                pass

        with http.server.HTTPServer(("127.0.0.1", 0), Scale) as server:
            answer = threading.Thread(target=server.handle_request)
            answer.start()
            env = {
                **CLEAN,
                **self.model.env,
                "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            }
            subprocess.run(
                [NANO, "run", self.task], cwd=self.folder, env=env, capture_output=True, check=False
            )
            answer.join()

    def many(self) -> None:
        floor = partial(self.floor, self.files, 200)
        contenders: dict[str, Callable[[], Sample]] = {
            "floor": floor,
            **self.in_each_tier(self.suite(200), 200),
        }
        if self.with_peers:
            contenders["Inspect"] = partial(self.inspect, 200)
        report_times("200 tasks", medians(contenders, self.rounds or 5))

    def scale(self) -> None:
        for name in ["tasks", "repeats"]:
            figures = []
            for count in [1000, 10_000]:
                path, repeat = (self.suite(count), 1) if name == "tasks" else (self.task, count)
                with peak_rss() as (prefix, mib):
                    sample = self.nano(path, count, "--repeat", str(repeat), prefix=prefix)
                    figures.append((sample.seconds, mib()))
            (short, small), (long, large) = figures
            time = f"{long:.1f} s against {short:.1f} s, {long / short:.1f}x"
            memory = f"{large:.1f} MiB against {small:.1f} MiB, {large / small:.2f}x"
            report(f"10,000 {name} against 1,000", "nano", f"{time}; {memory}")

    def crowd(self) -> None:
        few_files = ["sh", "-c", 'ulimit -Sn 1024; exec "$@"', "sh"]
        suite = self.suite(256)
        with serve(self.folder / "cassette.yaml", "--delay", "1s") as model:
            for tier in TIERS:
                crowd = partial(
                    self.nano,
                    suite,
                    256,
                    "-j",
                    "256",
                    "--sandbox",
                    tier,
                    model=model,
                    prefix=few_files,
                )
                # Sampling slows it, so the time comes from a run of its own.
                seconds = crowd().seconds
                with peak_of_all(leave_out=model.pid) as samples:
                    crowd()
                report(
                    "256 at once, 1 s a turn",
                    f"nano, {tier}",
                    f"{seconds:.1f} s, {max(samples):.0f} MiB in all",
                )

    def large(self) -> None:
        task = write_task(self.folder / "large")
        for number in range(50_000):
            file = task / f"pkg{number // 1000}/dir{number // 50}/file{number}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"line {number}\n" * 100)
        os.sync()
        report_times(
            "50,000 files",
            medians({"floor": partial(self.floor, task), **self.in_each_tier(task, 1)}, 3),
        )

    def turns(self) -> None:
        """Each turn reads a small file, so that no command's time hides nano's own."""
        task = self.folder / "long"
        limits = {"turns": 2000, "tokens": 10**9, "cost": 1000}
        manifest = {"prompt": "Read.", "oracle": "true", "limits": limits}
        files = {f"{number}.txt": f"line {number}\n" * 20 for number in range(10)}
        environments.write(task, {**files, "task.yaml": json.dumps(manifest)})
        seconds = []
        for count in [100, 1000]:
            inputs = [{"file_path": f"{number % 10}.txt"} for number in range(count - 1)]
            turns = [{"calls": [{"tool": "Read", "input": it}]} for it in inputs]
            cassette = {"version": 1, "source": "scripted", "turns": [*turns, {"text": "Done."}]}
            (self.folder / "long.yaml").write_text(json.dumps(cassette))
            with serve(self.folder / "long.yaml") as model:
                samples = [
                    run([NANO, "run", task, "--json"], task.parent, model.env) for _ in range(3)
                ]
            assert all(json.loads(sample.stdout)["turns"] == count for sample in samples)
            seconds.append(statistics.median(sample.cpu_seconds for sample in samples))
        short, long = seconds
        figure = f"{long * 1000:.0f} ms against {short * 1000:.0f} ms, {long / short:.1f}x"
        report("The CPU time of 1,000 turns against 100", "nano", figure)

    def regrade(self) -> None:
        suite = self.suite(1000, name="regrade")
        for task in suite.iterdir():
            write_cassette(task / "cassette.yaml")
        run([NANO, "run", suite, "--replay", "--out", "stored"], self.folder)
        for manifest in suite.glob("*/task.yaml"):
            manifest.write_text(manifest.read_text() + NEW_GRADER)

        def graded(out: str, *words: str | Path) -> float:
            sample = run([NANO, *words, "--json", "--out", out], self.folder)
            results = map(json.loads, sample.stdout.splitlines())
            assert [result["grades"][0]["score"] for result in results] == [1] * 1000
            return sample.seconds

        replay = graded("replayed", "run", suite, "--replay")
        regrade = graded("regraded", "grade", "stored")
        figure = f"{regrade:.1f} s against {replay:.1f} s, {regrade / replay:.2f}x"
        report("Regrading 1,000 trials against replaying them", "nano", figure)
        if regrade >= replay / 2:
            raise SystemExit("Regrading must take under half the time of replaying.")

    def agent(self) -> None:
        flags = ["--agent", "claude-code", "--model", peers.MODEL]
        model = peers.with_claude_code(self.model)
        contenders: dict[str, Callable[[], Sample]] = {
            tier: partial(self.nano, self.task, 1, *flags, "--sandbox", tier, model=model)
            for tier in TIERS
        }
        contenders["alone"] = partial(
            peers.claude_code, self.files, self.model, flags=peers.AS_UNDER_NANO
        )
        times = medians(contenders, self.rounds or 30)
        for tier in TIERS:
            ratio = times[tier] / times["alone"]
            figure = f"{times[tier] * 1000:.0f} ms against {times['alone'] * 1000:.0f} ms"
            report("Claude Code under nano against alone", tier, f"{figure}, {ratio:.2f}x")
            if ratio > MAX_AGENT_RATIO:
                self.missed_targets.append(f"Claude Code may take {MAX_AGENT_RATIO}x in {tier}.")

    def proxy(self) -> None:
        task = self.folder / "probe"
        task.mkdir()
        shutil.copy(Path(__file__).with_name("first_byte.py"), task)
        manifest = {"prompt": "Measure.", "oracle": "test -s seconds", "limits": {"turns": 1000}}
        (task / "task.yaml").write_text(json.dumps(manifest))
        (self.folder / "probe.yaml").write_text("command: python3 first_byte.py > seconds\n")

        def added(tier: str, model: Model) -> float:
            direct = run(["python3", "first_byte.py"], task, model.env).stdout
            flags = ["--agent", "probe.yaml", "--price", "0,0", "--sandbox", tier, "--json"]
            result = json.loads(run([NANO, "run", task, *flags], self.folder, model.env).stdout)
            return float(result["files"]["seconds"]) - float(direct)

        with serve(write_cassette(self.folder / "hello.yaml", [])) as model:
            for tier in TIERS:
                seconds = statistics.median(added(tier, model) for _ in range(self.rounds or 5))
                report("The proxy's delay of a first byte", tier, f"{seconds * 1000:.2f} ms")
                if seconds >= MAX_PROXY_SECONDS:
                    limit = f"{MAX_PROXY_SECONDS * 1000:g} ms"
                    self.missed_targets.append(f"The proxy must add under {limit} in {tier}.")

    def compare(self, comparisons: Iterable[environments.Comparison]) -> None:
        for it in comparisons:
            ratio = it.seconds / it.other_seconds
            times = f"{it.seconds * 1000:.1f} ms against {it.other_seconds * 1000:.1f} ms"
            factor = f"{ratio:.2f}x" if it.max_ratio >= 1 else f"{1 / ratio:.1f}x as fast"
            report(it.work, it.who, f"{times}, {factor}")
            if ratio > it.max_ratio:
                self.missed_targets.append(f"{it.work}: at most {it.max_ratio}x in {it.who}.")

    def own_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def node(self) -> None:
        self.compare(environments.node(self.own_folder(), TIERS, self.rounds or 5))

    def image(self) -> None:
        self.compare(environments.image(self.own_folder(), self.model.env, self.rounds or 100))

    def harbor(self) -> None:
        self.compare(environments.harbor(self.own_folder(), self.rounds or 5))

    def size(self) -> None:
        report("Stripped binary", "nano", f"{os.path.getsize(NANO) / MIB:.1f} MiB")


def raise_loopback() -> None:
    set_flags = 0x8914
    up = 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def main() -> None:
    works = ["one", "memory", "request", "many", "scale", "crowd", "large", "size", "regrade"]
    works += ["turns", "proxy", "agent"]
    only_if_named = ["node", "image", "harbor"]
    parser = argparse.ArgumentParser(prog="ci/bench")
    parser.add_argument("--peers", action="store_true", help="also measure Claude Code and Inspect")
    parser.add_argument("--rounds", type=int, help="the rounds of the works that have a target")
    parser.add_argument("--raise-loopback", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("work", nargs="*", help=f"some of: {', '.join(works + only_if_named)}")
    args = parser.parse_args()
    if unknown := set(args.work) - set(works + only_if_named):
        parser.error(f"no such work: {', '.join(unknown)}")
    if not args.peers and not args.work:
        works.remove("agent")
    if args.raise_loopback:
        raise_loopback()
    print("| Work | Who | Figure |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as name,
        serve(write_cassette(Path(name, "cassette.yaml"))) as model,
    ):
        bench = Bench(Path(name), model, args.peers, args.rounds)
        for work in args.work or works:
            getattr(bench, work)()
    if bench.missed_targets:
        raise SystemExit("\n".join(bench.missed_targets))


if __name__ == "__main__":
    main()
