"""What an analysis tells a user or a script."""

from typing import Literal, get_args

from pydantic import Field

from stapes_core.message import Message

ALL = "all"
"""Stands for the language or the speaker where that is unknown."""
Kind = Literal["unreadable", "silence", "clipping", "duplicate", "wrong label", "imbalance"]


class Finding(Message):
    kind: Kind
    paths: list[str] = Field(description="Empty if it is about the whole set")
    detail: str
    suggested_label: str | None = None

    def __str__(self) -> str:
        return f"{', '.join(self.paths)}: {self.detail}" if self.paths else self.detail


class Spread(Message):
    clips: int
    mean: float
    deviation: float


class Analysis(Message):
    name: str
    report: str
    clips: int
    labels: dict[str, int]
    speakers: dict[str, int]
    languages: dict[str, int]
    length_s: dict[str, dict[str, Spread]] = Field(description="By language (or all), then label")
    f0_hz: dict[str, Spread] = Field(description="By speaker (or all), with the paper's settings")
    standard_f0_hz: dict[str, Spread] = Field(description="With pYIN's usual 100 thresholds")
    findings: list[Finding]
    labels_checked: bool = Field(description="If not, a note says why")
    notes: list[str]

    def by_kind(self) -> dict[Kind, list[Finding]]:
        groups = {kind: [f for f in self.findings if f.kind == kind] for kind in get_args(Kind)}
        return {kind: group for kind, group in groups.items() if group}
