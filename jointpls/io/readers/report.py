"""Errors and warnings that name the file and the place."""

from dataclasses import dataclass, field

import pyarrow as pa

from jointpls.notices import InputError, Notice, examples


@dataclass
class Report:
    filename: str
    warnings: list[Notice] = field(default_factory=list)

    def error(self, code: str, message: str, place: str = "") -> InputError:
        return InputError(code, self._locate(message, place))

    def warn(self, code: str, message: str, place: str = "") -> None:
        self.warnings.append(Notice(code=code, message=self._locate(message, place)))

    def warn_once(self, code: str, message: str, place: str = "") -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warn(code, message, place)

    def warn_of(self, code: str, finding: str, names: pa.Array) -> None:
        """Warn if there are any `names`, and show the first."""
        if len(names):
            self.warn(code, f"{finding}: {examples(names[:8].to_pylist(), len(names), shown=8)}.")

    def _locate(self, message: str, place: str) -> str:
        return f"{self.filename}, {place}: {message}" if place else f"{self.filename}: {message}"
