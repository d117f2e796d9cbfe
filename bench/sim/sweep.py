"""Plays the default policy against seeded random overloads, and against troubles that are not.

Usage: sweep.py RESPITE [SEEDS [FAMILY...]]. Prints a line for each family, and its worst misses.
"""

import itertools
import json
import math
import random
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

BARE = {"retry.attempts": 1, "breaker.enabled": False, "limit.adaptive": False,
        "limit.concurrency": 1_000_000}


@dataclass
class Band:
    """Which services to draw, by an instance's share of what one serves in a timeout.attempt."""
    fewest: float
    most: float
    most_calls: int = 200_000


# An instance learns from its own answers alone, so those with few do worse.
BANDS = {"busy": Band(10, math.inf), "sparse": Band(1, 10)}


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.3f}ms"


def spread(draw: random.Random, low: float, high: float) -> float:
    return math.exp(draw.uniform(math.log(low), math.log(high)))


@dataclass
class Service:
    """A random dependency, the fleet that calls it, and a timeout that suits it."""
    server: Json
    mean: float  # seconds of work for a request
    timeout: float
    instances: int
    method: str

    @property
    def capacity(self) -> float:
        return float(self.server["workers"] * self.server["replicas"] / self.mean)

    @property
    def unit(self) -> float:
        """Scenarios last longer where timeouts are longer, as everything then takes longer."""
        return max(1.0, self.timeout / 4)

    def fleet(self, load: float, **more: str) -> Json:
        return {"instances": self.instances, "calls": {"to": "api", "method": self.method},
                "rate": round(load * self.capacity / self.instances, 6), **more}


def draw_latency(draw: random.Random, mean: float) -> tuple[Json, float]:
    """A distribution with that mean, and about its 99.9th percentile."""
    shape = draw.choice(["fixed", "lognormal", "exponential", "mixed"])
    if shape == "fixed":
        return {"normal": ms(mean), "deviation": ms(mean / 20)}, 1.2 * mean
    if shape == "lognormal":
        return {"median": ms(mean / 1.143), "p99": ms(mean / 1.143 * 10 / 3)}, 4.4 * mean
    if shape == "exponential":
        return {"exponential": ms(mean)}, 7 * mean
    cheap = mean / 2.9
    return {"fixed": ms(cheap), "outlier": ms(20 * cheap), "outlier_share": "10%"}, 7 * mean


def draw_service(draw: random.Random, peak_load: float, band: Band) -> Service:
    while True:
        mean = spread(draw, 0.002, 4)
        latency, slowest = draw_latency(draw, mean)
        network = draw.choice([0, 0, 0.001, 0.04])
        server = {"workers": round(spread(draw, 2, 100)), "replicas": draw.choice([1, 1, 3]),
                  "latency": latency, "network": ms(network), "drop_expired": draw.random() < 0.2}
        service = Service(server, mean, max(2.0, 2 * slowest + 4 * network),
                          round(spread(draw, 1, 200)), draw.choice(["GET", "POST"]))
        share = service.capacity / service.instances * service.timeout
        calls = service.capacity * peak_load * 120 * service.unit
        if band.fewest <= share < band.most and calls <= band.most_calls:
            return service


def play(respite: str, service: Service, fleets: Json, faults: list[Json],
         bare: bool) -> list[Json]:
    policies: Json = {"defaults": {}, "bare": BARE} if bare else {"defaults": {}}
    start = ms(30 * service.unit)
    scenario = {"duration": ms(120 * service.unit), "fleets": fleets,
                "servers": {"api": service.server},
                "faults": [{"server": "api", "at": start, **each} for each in faults],
                "defaults": {"timeout.attempt": ms(service.timeout)},
                "policies": policies}
    done = subprocess.run([respite, "sim", "/dev/stdin", "--timeline"], input=json.dumps(scenario),
                          text=True, stdout=subprocess.PIPE, check=True)
    runs: list[Json] = json.loads(done.stdout)["runs"]
    runs[0]["scenario"] = scenario
    return runs


def goodput(run: Json, start: float, end: float) -> float:
    """Successes a second, between two shares of the run."""
    points = run["timeline"]["goodput"]
    return float(statistics.mean(points[round(start * len(points)):round(end * len(points))]))


def overload(respite: str, draw: random.Random, band: Band) -> tuple[float, Json]:
    """Goodput over the second half, as a share of capacity."""
    load = spread(draw, 1.3, 10)
    service = draw_service(draw, load, band)
    run, = play(respite, service, {"app": service.fleet(load)}, [], bare=False)
    return goodput(run, 0.5, 1) / service.capacity, run


def slowdown(respite: str, draw: random.Random, band: Band) -> tuple[float, Json]:
    """The same, where a dependency with room to spare loses it by becoming slower."""
    factor = draw.uniform(2, 5)
    service = draw_service(draw, 0.7 * factor, band)
    fault = {"kind": "slow", "latency": service.server["latency"]}
    service.server["latency"] = draw_latency(draw, service.mean / factor)[0]
    run, = play(respite, service, {"app": service.fleet(0.7 * factor)}, [fault], bare=False)
    return goodput(run, 0.6, 1) / service.capacity, run


def surge(respite: str, draw: random.Random, band: Band) -> tuple[float, Json]:
    """Goodput from 15 s after a second fleet has come and gone, as a share of that without it."""
    extra = spread(draw, 0.6, 6)
    service = draw_service(draw, extra / 3 + 0.7, band)
    fleets = {"app": service.fleet(0.7)}
    calm, = play(respite, service, fleets, [], bare=False)
    period = {"at": ms(20 * service.unit), "for": ms(45 * service.unit)}
    fleets["surge"] = service.fleet(extra, **period)
    run, = play(respite, service, fleets, [], bare=False)
    return goodput(run, 2 / 3, 1) / goodput(calm, 2 / 3, 1), run


def recovery(respite: str, draw: random.Random, band: Band) -> tuple[float, Json]:
    """The same, from 15 s after the end of a slowdown."""
    factor = draw.uniform(2, 4)
    service = draw_service(draw, 0.7 * factor, band)
    fault = {"kind": "slow", "latency": service.server["latency"], "for": ms(35 * service.unit)}
    service.server["latency"] = draw_latency(draw, service.mean / factor)[0]
    fleets = {"app": service.fleet(0.7 * factor)}
    calm, = play(respite, service, fleets, [], bare=False)
    run, = play(respite, service, fleets, [fault], bare=False)
    return goodput(run, 2 / 3, 1) / goodput(calm, 2 / 3, 1), run


def no_overload(respite: str, draw: random.Random, band: Band) -> tuple[float, Json]:
    """One, plus what the defaults gain in success over a bare client."""
    service = draw_service(draw, 1, band)
    share = f"{draw.randint(5, 80)}%"
    slow = draw.uniform(0.2, 0.5) * service.timeout
    fault = draw.choice([
        None, {"kind": "error", "share": share}, {"kind": "swallow", "share": share},
        {"kind": "refuse", "share": share}, {"kind": "slow", "latency": ms(slow)},
        {"kind": "slow", "latency": {"median": ms(slow), "p99": ms(4 * slow)}},
        {"kind": "slow", "latency": ms(3 * service.timeout), "share": share}])
    fleets = {"app": service.fleet(0.7 if fault else 0.9)}
    if fault and fault["kind"] == "slow":
        service.server["workers"] = "unlimited"
    return beside_bare(respite, service, fleets, [fault] if fault else [])


def near_timeout(respite: str, draw: random.Random, band: Band) -> tuple[float, Json]:
    """The same, where about half of the answers come too late whatever the load."""
    service = draw_service(draw, 1, band)
    median = draw.uniform(0.8, 1.2) * service.timeout
    fault = {"kind": "slow", "latency": {"median": ms(median), "p99": ms(2 * median)}}
    fleets = {"app": service.fleet(0.7)}
    service.server["workers"] = "unlimited"
    return beside_bare(respite, service, fleets, [fault])


def beside_bare(respite: str, service: Service, fleets: Json,
                faults: list[Json]) -> tuple[float, Json]:
    run, bare = play(respite, service, fleets, faults, bare=True)
    # A random fault meets other calls under another policy: allow two standard errors for that.
    chance = 2 * math.sqrt(2 * bare["success"] * (1 - bare["success"]) / bare["started"])
    return 1 + min(run["success"] - bare["success"] + chance, 0), run


Family = Callable[[str, random.Random, Band], tuple[float, Json]]

# Each with the score that a case should reach.
FAMILIES: dict[str, tuple[Family, float]] = {
    "overload": (overload, 0.95), "slowdown": (slowdown, 0.95), "surge": (surge, 0.95),
    "recovery": (recovery, 0.95),
    "no_overload": (no_overload, 0.99), "near_timeout": (near_timeout, 0.99)}


def score(respite: str, family: str, seed: int, band: Band) -> tuple[float, Json]:
    return FAMILIES[family][0](respite, random.Random(f"{family} {seed}"), band)


def main(respite: str, seeds: str = "100", *families: str) -> None:
    for name, family in itertools.product(BANDS, families or FAMILIES):
        target = FAMILIES[family][1]
        results = [score(respite, family, seed, BANDS[name]) for seed in range(int(seeds))]
        scores = [each for each, _ in results]
        print(f"{name} {family}: median {statistics.median(scores):.3f}, "
              f"mean {statistics.mean(scores):.3f}, worst {min(scores):.3f}; "
              f"{sum(each >= target for each in scores)} of {seeds} reach {target}")
        for seed, (each, run) in sorted(enumerate(results), key=lambda pair: pair[1][0])[:3]:
            if each < target:
                print(f"  seed {seed}: {each:.3f} {json.dumps(run['scenario'])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
