"""Errors and warnings that name the file and the place."""

from dataclasses import dataclass, field

from app.specs.notices import InputError, Notice


@dataclass
class Report:
    filename: str
    warnings: list[Notice] = field(default_factory=list)

    def error(self, code: str, message: str, place: str = "") -> InputError:
        return InputError(code, self._locate(message, place))

    def warn(self, code: str, message: str, place: str = "") -> None:
        self.warnings.append(Notice(code=code, message=self._locate(message, place)))

    def _locate(self, message: str, place: str) -> str:
        return f"{self.filename}, {place}: {message}" if place else f"{self.filename}: {message}"
