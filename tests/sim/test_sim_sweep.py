"""A quick sweep of the defaults over random services. bench/sim/sweep.py runs a long one."""

import runpy
import statistics

import pytest
from support.programs import BUILD, ROOT

SWEEP = runpy.run_path(str(ROOT / "bench/sim/sweep.py"))
SEEDS = 12
MOST_CALLS = 20_000


def scores(family):
    return [SWEEP["score"](str(BUILD / "bin/respite"), family, seed, MOST_CALLS)[0]
            for seed in range(SEEDS)]


@pytest.mark.parametrize("family", ["overload", "slowdown", "surge", "recovery"])
def test_most_overloads_are_served_at_capacity(family):
    results = scores(family)
    assert statistics.median(results) > 0.95 and statistics.mean(results) > 0.85, results


def test_other_troubles_are_not_made_worse():
    results = scores("no_overload")
    assert min(results) > 0.99, results
