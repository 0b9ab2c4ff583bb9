"""bfnzip's levels beside its peers on some sets of inputs: two tables, and a plot of size against speed."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from bench.measure import Result, through_api
from bench.report import Run, pair, rough, table
from bfnzip.compressor.options import LEVELS
from bfnzip.training.datasets import NotFound


class Kind(NamedTuple):
    """A kind of data."""

    name: str
    peers: Mapping[str, Callable[[Any], Result | None]]  # None for an input that a peer cannot take
    as_file: Callable[[Any], bytes]
    speed_unit: str
    amount: Callable[[Any], float]  # of an input, in that unit
    rate_unit: str
    count: Callable[[Any], int]  # likewise
    sample: Callable[[Any], Any]  # a little of an input, to warm up on


class Set(NamedTuple):
    name: str
    read: Callable[[], Sequence[Any]]
    levels: Sequence[str] = LEVELS


class Outcome(NamedTuple):
    name: str
    amount: float
    count: int
    results: dict[str, list[Result]]  # for each input, by contender

    def total(self, contender: str) -> Result:
        return sum(self.results[contender], Result())

    def rate(self, contender: str) -> float:
        return 8 * self.total(contender).size / self.count

    def speeds(self, contender: str) -> list[float]:
        return [self.amount / max(seconds.cpu, 1e-6) for seconds in self.total(contender).ways]


def contest(run: Run, kind: Kind, sets: Iterable[Set]) -> str:
    outcomes, missing = [], []
    for each in sets:
        try:
            outcomes.append(_measure(kind, each))
        except NotFound:
            missing.append(each.name)
    if not outcomes:
        raise NotFound(f"found none of the sets of {kind.name}")
    _plot(kind, outcomes, run.output / "plots" / f"{kind.name}.png")
    contenders = [*kind.peers, *(level for level in LEVELS if any(level in o.results for o in outcomes))]
    rows = ([outcome.name, *(_cell(outcome, name) for name in contenders)] for outcome in outcomes)
    verdicts = (_verdict(o, level) for o in outcomes for level in LEVELS if level in o.results)
    header = [
        "set",
        "level",
        "nearest peer",
        "size",
        "speed, times the peer's",
        "smallest peer",
        "size",
        "files lost",
    ]
    return "\n\n".join(
        [
            f"![Size against speed for {kind.name}](plots/{kind.name}.png)",
            f"Each cell has bytes; {kind.rate_unit}; and {kind.speed_unit} a CPU second, to encode / decode.",
            table(["set", *contenders], rows),
            table(header, verdicts, labels=3),
            *([f"Not measured, for lack of the data: {'; '.join(missing)}."] if missing else []),
        ]
    )


def _measure(kind: Kind, each: Set) -> Outcome:
    def ours(level: str, original: Any) -> Result:
        return through_api(kind.as_file(original), level=level)

    inputs, results = each.read(), {}
    for name, measure in {**kind.peers, **{level: partial(ours, level) for level in each.levels}}.items():
        print(f"{each.name}: {name}", file=sys.stderr, flush=True)
        for original in inputs[:12]:
            measure(kind.sample(original))
        if all(found := list(map(measure, inputs))):
            results[name] = found
    return Outcome(each.name, sum(map(kind.amount, inputs)), sum(map(kind.count, inputs)), results)


def _cell(outcome: Outcome, contender: str) -> str:
    if contender not in outcome.results:
        return ""
    size, rate = outcome.total(contender).size, outcome.rate(contender)
    return f"{size:,}<br>{rate:.3f}<br>{pair(outcome.speeds(contender))}"


def _verdict(outcome: Outcome, level: str) -> list[object]:
    peers, size = [name for name in outcome.results if name not in LEVELS], outcome.total(level).size
    ratios = {peer: size / outcome.total(peer).size for peer in peers}
    nearest, smallest = min(peers, key=lambda peer: abs(math.log(ratios[peer]))), max(peers, key=ratios.get)
    speeds = (
        ours / theirs for ours, theirs in zip(outcome.speeds(level), outcome.speeds(nearest), strict=True)
    )
    by_input = zip(outcome.results[level], *(outcome.results[peer] for peer in peers), strict=True)
    lost = sum(ours.size > min(result.size for result in others) for ours, *others in by_input)
    return [
        *(outcome.name, level, nearest, f"{ratios[nearest] - 1:+.1%}", pair(speeds)),
        *(("the same", "") if smallest == nearest else (smallest, f"{ratios[smallest] - 1:+.1%}")),
        f"{lost} of {len(outcome.results[level])}",
    ]


def _plot(kind: Kind, outcomes: Sequence[Outcome], path: Path) -> None:
    """A dot stands at the speed of encoding, and its line ends at that of decoding."""
    columns = min(len(outcomes), 3)
    rows = -(-len(outcomes) // columns)
    figure = Figure((4.6 * columns, 3.4 * rows + 0.4), layout="constrained")
    for number, outcome in enumerate(outcomes, 1):
        axes = figure.add_subplot(rows, columns, number, xscale="log", ylabel=kind.rate_unit)
        axes.set_title(outcome.name.replace("`", ""), fontsize=10)
        for name in outcome.results:
            colour, rate, speeds = "C3" if name in LEVELS else "C0", outcome.rate(name), outcome.speeds(name)
            axes.plot(speeds, [rate, rate], color=colour, alpha=0.35, marker="|")
            axes.plot(speeds[0], rate, "o", color=colour)
            axes.annotate(
                name, (speeds[0], rate), (4, 3), textcoords="offset points", color=colour, fontsize=8
            )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda speed, _: rough(speed)))
        axes.xaxis.set_major_locator(LogLocator(numticks=6))
        axes.margins(0.1, 0.12)
    figure.supxlabel(
        f"{kind.speed_unit} a CPU second\nDots: encoding. Ticks: decoding. Red: bfnzip.", fontsize=10
    )
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=80)
