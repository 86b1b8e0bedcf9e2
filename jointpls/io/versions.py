"""Stored formats have versions. An earlier one is upgraded as it is read, a later one refused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from jointpls.notices import InputError

Stored = TypeVar("Stored")


class Unreadable(InputError):
    """It fails a dataset or job, or refuses a request. Trying again would not help."""


class NewerFormat(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            "newer_format",
            "This program or service is older than these data, and does not know their stored "
            "format. Upgrade jointpls; for a service, on every machine.",
        )


@dataclass(frozen=True)
class Format(Generic[Stored]):
    """The first of `steps` turns version 1 into version 2, and so on. None is ever changed."""

    steps: Sequence[Callable[[Stored], Stored]] = ()

    @property
    def version(self) -> int:
        return len(self.steps) + 1

    def upgraded(self, stored: Stored, version: int) -> Stored:
        if version > self.version:
            raise NewerFormat
        for step in self.steps[version - 1 :]:
            stored = step(stored)
        return stored
