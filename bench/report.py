"""Tables in the manual. Each stands between two marker comments, and a run replaces what is between them."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
DOCS = Path(__file__).parent.parent / "docs"
REGION = re.compile(r"(<!-- bench: (?P<name>[\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@dataclass(frozen=True)
class Run:
    data: Path
    output: Path  # the folder of the pages
    quick: bool

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> str:
    """Markdown, with the first `labels` columns on the left. Each row is shown as soon as it is measured."""
    lines = [_line(header), "|" + " --- |" * labels + " ---: |" * (len(header) - labels)]
    print("", *lines, sep="\n", file=sys.stderr)
    for row in rows:
        lines.append(_line(row))
        print(lines[-1], file=sys.stderr, flush=True)
    return "\n".join(lines)


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(f'{cell:,}' if isinstance(cell, int) else str(cell) for cell in cells)} |"


def rough(number: float) -> str:
    """To three digits at most after the leading zeros, and with no exponent."""
    return f"{float(f'{number:.3g}'):,f}".rstrip("0").rstrip(".")


def pair(numbers: Iterable[float]) -> str:
    return " / ".join(map(rough, numbers))


def regions(page: Path) -> list[str]:
    return [found["name"] for found in REGION.finditer(page.read_text("utf-8"))]


def fill(page: Path, name: str, content: str) -> None:
    def replacement(found: re.Match[str]) -> str:
        return f"{found[1]}{content}\n\n{found[3]}" if found["name"] == name else found[0]

    page.write_text(REGION.sub(replacement, page.read_text("utf-8")), "utf-8")
