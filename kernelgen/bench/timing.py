"""Running a contest: the sides take turns, and the result is checked in the same run."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelgen.bench.case import Contest

PAUSE_SECONDS = 0.15  # OpenBLAS's threads keep spinning after a call
TURN_SECONDS = 0.05  # a short call is repeated for this long, and the median taken
LONG_SECONDS = 1.0


@dataclass(frozen=True)
class Outcome:
    seconds: float
    peer: str  # the fastest
    peer_seconds: float
    spread: tuple[float, float]  # the least and the greatest ratio of one round
    error: float
    correct: bool
    flops: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9


def turn(call: Callable[[], Any], seconds: float = TURN_SECONDS) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        result = call()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)


def run(contest: Contest, rounds: int = 5) -> Outcome:
    """The median of the rounds. A contest that takes seconds gets three rounds at most."""
    reference = next(iter(contest.peers.values()))()
    error = contest.check(contest.ours(), reference)  # this also warms the kernel cache
    del reference
    ours: list[float] = []
    peers: dict[str, list[float]] = {name: [] for name in contest.peers}
    while len(ours) < (min(rounds, 3) if ours and ours[0] > LONG_SECONDS else rounds):
        # After the first round, only the peers that could be the fastest run again.
        fastest = min((times[0] for times in peers.values() if times), default=0)
        peers = {
            name: times for name, times in peers.items() if not times or times[0] < 2 * fastest
        }
        for call, times in [
            *((contest.peers[n], t) for n, t in peers.items()),
            (contest.ours, ours),
        ]:
            time.sleep(PAUSE_SECONDS)
            times.append(turn(call))
    peer = min(peers, key=lambda name: statistics.median(peers[name]))
    ratios = [theirs / mine for theirs, mine in zip(peers[peer], ours, strict=True)]
    return Outcome(
        statistics.median(ours), peer, statistics.median(peers[peer]), (min(ratios), max(ratios)),
        error, error <= contest.tolerance, contest.flops,
    )  # fmt: skip
