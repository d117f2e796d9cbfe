"""A quick sweep of the defaults over random services. bench/sim/sweep.py runs a long one."""

import dataclasses
import runpy
import statistics

import pytest
from support.programs import BUILD, ROOT

SWEEP = runpy.run_path(str(ROOT / "bench/sim/sweep.py"))
SEEDS = 8


def scores(family, name):
    band = dataclasses.replace(SWEEP["BANDS"][name], most_calls=20_000)
    return [SWEEP["score"](str(BUILD / "bin/respite"), family, seed, band)[0]
            for seed in range(SEEDS)]


@pytest.mark.parametrize("family", ["overload", "slowdown", "surge", "recovery"])
def test_most_overloads_are_served_at_capacity(family):
    results = scores(family, "busy")
    assert statistics.median(results) > 0.95 and min(results) > 0.75, results


@pytest.mark.parametrize("name", ["busy", "sparse"])
def test_other_troubles_are_not_made_worse(name):
    results = scores("no_overload", name)
    assert min(results) > 0.99, results


def test_a_busy_caller_does_not_take_a_draining_queue_for_losses():
    score, _ = SWEEP["score"](str(BUILD / "bin/respite"), "slowdown", 76, SWEEP["BANDS"]["busy"])
    assert score > 0.95
