"""Molecule files beside xz, zpaq and the codec mix: python -m bench.molecules FOLDER [TASK...]"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

from bench.measure import Result, print_table, through_api
from bench.peers import PEERS
from bfnzip.training.datasets import find, read_unpacked

CONTENDERS: dict[str, Callable[[bytes], Result]] = {
    "bfnzip": lambda data: through_api(data, jobs=1),
    "--codec mix": lambda data: through_api(data, jobs=1, codec="mix"),
    "zpaq -m5": PEERS["zpaq -m5"],
    "xz -9e": PEERS["xz -9e"],
}
TASKS = {
    "sdf-test": ["sdf-test/*"],
    "xyz": ["qm9/test*", "xyz/test*"],
    "pdb": ["pdb/*"],
    "single": ["single/*"],
    "qm9-original": ["qm9/original/*"],
}


def compare(title: str, paths: Sequence[Path]) -> None:
    totals, raw = dict.fromkeys(CONTENDERS, Result()), 0

    def row(name: str, size: int, results: Sequence[Result]) -> list[object]:
        own, *others = (result.size for result in results)
        return [name, size, own, *others, f"{own / min(others) - 1:+.1%}"]

    def rows() -> Iterator[list[object]]:
        nonlocal raw
        for path in paths:
            data = read_unpacked(path)
            results = {name: measure(data) for name, measure in CONTENDERS.items()}
            totals.update({name: totals[name] + result for name, result in results.items()})
            raw += len(data)
            yield row(path.name.removesuffix(".xz"), len(data), list(results.values()))
        yield row("total", raw, list(totals.values()))
        for way in ("encode", "decode"):
            seconds = (max(getattr(total, way).cpu, 1e-3) for total in totals.values())
            yield [f"{way}, kB a CPU second", "", *(round(raw / 1000 / time) for time in seconds), ""]

    print_table(f"{title}, each file alone", ["file", "bytes", *CONTENDERS, "against the best other"], rows())


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("tasks", nargs=-1, type=click.Choice(list(TASKS)))
def main(data: Path, tasks: tuple[str, ...]) -> None:
    home = find(data, "sdf-test").parent
    CONTENDERS["bfnzip"](read_unpacked(find(home, "*.sdf")))  # warms both processes up
    for task in tasks or TASKS:
        compare(task, [path for pattern in TASKS[task] for path in sorted(home.glob(pattern))])


if __name__ == "__main__":
    main()
