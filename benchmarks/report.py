"""Measurements as rows of Markdown tables."""

from dataclasses import dataclass
from functools import partial

COMPARISON_HEADER = """\
| work | peer | peer, s | engine, s | job, s | engine (goal) | job (goal) | answers |
| --- | --- | --- | --- | --- | --- | --- | --- |"""
LIBRARY_HEADER = """\
| the library | peer | peer, s | ours, s | ratio (goal) | answers |
| --- | --- | --- | --- | --- | --- |"""
FIGURE_HEADER = """\
| with no peer | measured | goal |
| --- | --- | --- |"""
SURVEY_HEADER = """\
| work | s | floor, s | times the floor | of which |
| --- | --- | --- | --- | --- |"""


@dataclass(frozen=True)
class Comparison:
    title: str
    peer: str
    peer_seconds: float | None
    seconds: tuple[float | None, float]  # the engine, unless the work is a whole job; the job
    goals: tuple[float | None, float | None]
    answers: str

    def __str__(self) -> str:
        peer = "not run" if self.peer_seconds is None else _digits(self.peer_seconds)
        ratios = map(partial(_ratio, self.peer_seconds), self.seconds, self.goals)
        ours = ("" if each is None else _digits(each) for each in self.seconds)
        return _row(self.title, self.peer, peer, *ours, *ratios, self.answers)


@dataclass(frozen=True)
class Race:
    """One way to do the work, beside a peer."""

    title: str
    peer: str
    peer_seconds: float | None
    seconds: float
    goal: float
    answers: str = ""

    def __str__(self) -> str:
        peer = "not run" if self.peer_seconds is None else _digits(self.peer_seconds)
        ratio = _ratio(self.peer_seconds, self.seconds, self.goal)
        return _row(self.title, self.peer, peer, _digits(self.seconds), ratio, self.answers)


@dataclass(frozen=True)
class Figure:
    title: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        goal, met = "", True
        if self.at_least is not None:
            goal, met = f"at least {_digits(self.at_least)}", self.value >= self.at_least
        if self.at_most is not None:
            goal, met = f"at most {_digits(self.at_most)}", self.value <= self.at_most
        return _row(
            self.title, f"{_digits(self.value)} {self.unit}", goal + ", **missed**" * (not met)
        )


@dataclass(frozen=True)
class Distance:
    """A time beside the least that the machine allows."""

    title: str
    seconds: float
    floor: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        floor = (
            (_digits(self.floor), f"{self.seconds / self.floor:.1f}") if self.floor else ("", "")
        )
        return _row(self.title, _digits(self.seconds), *floor, self.detail)


def _ratio(peer_seconds: float | None, seconds: float | None, goal: float | None) -> str:
    if peer_seconds is None or seconds is None:
        return ""
    ratio = peer_seconds / seconds
    if goal is None:
        return f"{_digits(ratio)}x"
    return f"{_digits(ratio)}x ({goal:g}x{'' if ratio >= goal else ', **missed**'})"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
