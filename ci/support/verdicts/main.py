"""Runs the chosen part of the matrix, and fails if any verdict is wrong."""

import argparse
import os
import shlex
import subprocess
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

import matrix
from grading import Outcome, grade_bare, grade_with_nano, write_task

BARE = "bare"
TIERS = [BARE, "namespaces", "landlock"]


@dataclass(frozen=True)
class Job:
    """One project's answers, graded in one way."""

    project: matrix.Project
    tier: str
    has_solution: bool

    def __str__(self) -> str:
        return f"{self.project.runner}-{self.tier}" + ("-solution" if self.has_solution else "")

    def run(self, scratch: Path) -> tuple[list[Outcome], float]:
        started = time.monotonic()
        folder = scratch / str(self)
        if self.tier == BARE:
            outcomes = grade_bare(self.project, folder)
        else:
            outcomes = grade_with_nano(self.project, folder, self.tier, self.has_solution)
        return list(outcomes), time.monotonic() - started


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/verdicts", description=__doc__)
    add = parser.add_argument
    add("runners", nargs="*", metavar="RUNNER", help=", ".join(matrix.runners()))
    add("--quick", action="store_true", help="an exit, a skip and an honest answer, in one tier")
    add("--tier", action="append", choices=TIERS, help="only this; bare is the runner alone")
    add("--solution", choices=["with", "without"], help="only the task with, or without, one")
    add("--answer", action="append", metavar="TEXT", help="only answers whose name holds this")
    add("--jobs", type=int, default=os.cpu_count(), help="how many projects run at once")
    add("--out", type=Path, metavar="DIR", help="keep the tasks and the runs in this new folder")
    add("--tasks", type=Path, metavar="DIR", help="only write the tasks, with solutions, here")
    add("--verbose", action="store_true", help="print the right verdicts too")
    args = parser.parse_args()
    if unknown := set(args.runners) - set(matrix.runners()):
        parser.error(f"there is no runner named {', '.join(sorted(unknown))}")
    args.runners = args.runners or matrix.runners()
    return args


def install(runners: list[str]) -> None:
    argv = [str(matrix.FOLDER / "install"), *runners]
    _export, *variables = shlex.split(subprocess.check_output(argv, text=True))
    for variable in variables:
        name, _, value = variable.partition("=")
        os.environ[name] = value


def plan(projects: list[matrix.Project], args: argparse.Namespace) -> Iterator[Job]:
    solution = args.solution or ("without" if args.quick else None)
    solutions = [solution == "with"] if solution else [False, True]
    for project in projects:
        answers = [
            answer
            for answer in project.answers
            if (answer.is_quick or not args.quick)
            and any(text in answer.name for text in args.answer or [""])
        ]
        if not answers:
            continue
        for tier in args.tier or (["namespaces"] if args.quick else TIERS):
            for has_solution in [False] if tier == BARE else solutions:
                yield Job(replace(project, answers=answers), tier, has_solution)


def report(job: Job, outcomes: list[Outcome], seconds: float, is_verbose: bool) -> int:
    """Prints a job's outcomes, and returns how many are wrong."""
    wrong = [it for it in outcomes if it.found != it.expected]
    print(f"== {job}: {len(wrong)} wrong of {len(outcomes)}, in {seconds:.0f} s")
    for it in outcomes if is_verbose else wrong:
        mark = f"WRONG, expected {it.expected}" if it in wrong else "right"
        print(f"  {it.answer.name}: {it.found} ({mark}) {it.reason}")
        if it in wrong:
            print(textwrap.indent("\n".join(it.output.splitlines()[-15:]), "    | "))
    print(end="", flush=True)
    return len(wrong)


def main() -> None:
    args = parse_arguments()
    os.environ["NANO"] = os.path.abspath(os.environ["NANO"])
    install(args.runners)
    projects = [matrix.load(runner, os.environ["RUNNERS"]) for runner in args.runners]
    if args.tasks:
        for project in projects:
            write_task(project, args.tasks.resolve() / project.runner, has_solution=True)
        return
    jobs = list(plan(projects, args))
    if not jobs:
        raise SystemExit("No answer was chosen.")
    counts: Counter[str] = Counter()
    wrong = 0
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(args.jobs) as pool:
        running = {pool.submit(job.run, Path(args.out or temporary).resolve()): job for job in jobs}
        for future in as_completed(running):
            job = running[future]
            outcomes, seconds = future.result()
            wrong += report(job, outcomes, seconds, args.verbose)
            judge = "the bare runner" if job.tier == BARE else "nano"
            counts.update(f"{it.answer.group}, by {judge}: {it.found}" for it in outcomes)
    for label, count in sorted(counts.items()):
        print(f"{count:5} {label}")
    print(f"{wrong} wrong of {counts.total()}")
    raise SystemExit(1 if wrong else 0)


if __name__ == "__main__":
    main()
