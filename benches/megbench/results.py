"""Measurements, as they are kept in JSON. Times are seconds for one call."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

OURS = "megenginelite"
TIE = 0.97


@dataclass
class Row:
    workload: str
    target: float | None
    ours: float | None  # None if our call failed or gave a wrong result
    kernel: str
    copy: float | None  # the floor: a copy, or for some operators a read or a fill
    peers: dict[str, float]
    not_run: dict[str, str]  # each contender's reason
    from_python: float | None = None  # on the CPU, our time with the binding's overhead

    @classmethod
    def lost(cls, workload: str, target: float | None, reason: str) -> "Row":
        return cls(workload, target, None, "", None, {}, {OURS: reason})

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def speed_up(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.ours and self.peers else None

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "FAILED"
        if self.speed_up is None:
            return "no peer"
        if self.speed_up < TIE:
            return "behind"
        if self.target is None:
            return "no target"
        return "met" if self.target == 1 or self.speed_up >= self.target else "short"


@dataclass
class Table:
    """The rows that one command measured in one setting."""

    setting: str
    hardware: str
    versions: dict[str, str]
    command: str
    date: str
    rows: list[Row]


def save(path: Path, tables: list[Table]) -> None:
    path.write_text(json.dumps([dataclasses.asdict(table) for table in tables], indent=1) + "\n")


def load(path: Path) -> list[Table]:
    try:
        return [
            Table(**table | {"rows": [Row(**row) for row in table["rows"]]})
            for table in json.loads(path.read_bytes())
        ]
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is not a result of this benchmark: {error!r}") from error
