"""Works out the statistics of made-up runs with scipy, and compares them with nano's."""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sample_runs import Json, copy_run, nano
from scipy import interpolate, optimize, special, stats

PROJECT = Path(sys.argv[1])
PASS, FAIL = (PROJECT / "runs/mixed/trials/tasks/text/trim" / trial for trial in "13")
CHANCE = np.random.default_rng(3)


def summary(name: str, passes: np.ndarray, repeats: int) -> Json:
    tasks = {f"t{n}": [PASS] * k + [FAIL] * (repeats - k) for n, k in enumerate(passes)}
    copy_run(PROJECT, name, tasks)
    nano(PROJECT, "report", f"runs/{name}", "--min-pass-rate", "0", status=0)
    return dict(json.loads((PROJECT / "runs" / name / "summary.json").read_text()))


def lower_bound(rates: np.ndarray) -> float:
    """The density of a mean with flat Dirichlet weights is a B-spline with the values as knots."""
    knots = np.sort(np.append(rates, 0))
    if knots[-1] == 0:
        return 0
    spline = interpolate.BSpline.basis_element(knots, extrapolate=False)

    def area(end: float) -> float:
        points, weights = special.roots_legendre(len(knots))
        edges = np.unique(np.minimum(knots, end))
        halves = np.diff(edges)[:, None] / 2
        return float(
            (
                np.nan_to_num(spline(edges[:-1, None] + halves * (points + 1))) * weights * halves
            ).sum()
        )

    whole = area(1)
    return float(optimize.brentq(lambda end: area(end) / whole - 0.025, 0, 1))


def check_summary(tasks: int, repeats: int, tolerance: float) -> None:
    passes = CHANCE.binomial(repeats, CHANCE.beta(1.2, 0.8, tasks))
    found = summary(f"{tasks}x{repeats}", passes, repeats)
    rates = passes / repeats
    if tasks == 1 or repeats == 1:
        expected = stats.binomtest(passes.sum(), tasks * repeats).proportion_ci(method="exact")
    else:
        expected = (lower_bound(rates), 1 - lower_bound(1 - rates))
    assert_allclose([found["interval"]["low"], found["interval"]["high"]], expected, atol=tolerance)
    assert len(found["passK"]) >= min(repeats, 5)
    for row in found["passK"]:
        draws = stats.hypergeom(repeats, passes, row["k"])
        assert_allclose(
            [row["any"], row["all"]], [draws.sf(0).mean(), draws.pmf(row["k"]).mean()], atol=1e-9
        )


def check_comparison(tasks: int, before: int, after: int) -> None:
    chances = CHANCE.beta(1.2, 0.8, tasks)
    base, new = CHANCE.binomial(before, chances), CHANCE.binomial(after, chances * 0.9)
    names = [f"{side}-{tasks}" for side in ("base", "new")]
    summary(names[0], base, before)
    summary(names[1], new, after)
    if tasks == 1:
        table = [[new[0], after - new[0]], [base[0], before - base[0]]]
        expected = stats.fisher_exact(table, alternative="less").pvalue
    elif before == after == 1:
        worse, better = (base > new).sum(), (base < new).sum()
        expected = stats.binomtest(better, better + worse, alternative="less").pvalue
    else:
        total = np.ones(1)
        for passes in base + new:
            total = np.convolve(
                total, stats.hypergeom.pmf(range(after + 1), before + after, passes, after)
            )
        expected = total[: new.sum() + 1].sum()
    status = int(expected <= 0.05)
    found = json.loads(
        nano(PROJECT, "compare", *(f"runs/{name}" for name in names), "--json", status=status)
    )
    assert_allclose(found["test"]["pValue"], expected, rtol=1e-8)


for shape in [(1, 20), (40, 1), (300, 1), (2, 10), (30, 3), (200, 2)]:
    check_summary(*shape, tolerance=1e-7)
check_summary(201, 3, tolerance=1e-3)
for sizes in [(1, 30, 20), (60, 1, 1), (30, 3, 3), (150, 4, 2)]:
    check_comparison(*sizes)
print("scipy agrees with the intervals, pass@k, pass^k and p-values")
