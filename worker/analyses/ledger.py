"""Everything that a job left out, guessed or lowered."""

from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from app.specs.notices import Notice, examples
from app.specs.summary import LeftOut

Subject = Literal["sample", "x_feature", "y_feature"]

IDS_IN_SUMMARY = 100


def some(ids: pa.Array) -> str:
    """The first few ids, for a message."""
    return examples(ids[:3].to_pylist(), len(ids))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class Ledger:
    warnings: list[Notice] = field(default_factory=list)
    _left_out: list[tuple[Subject, str, pa.Array]] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def leave_out(self, subject: Subject, ids: pa.Array, reason: str, remedy: str = "") -> None:
        if not len(ids):
            return
        self._left_out.append((subject, reason, ids))
        noun = "sample" if subject == "sample" else "feature"
        message = f"Left out {counted(len(ids), noun)} {reason}: {some(ids)}. {remedy}"
        self.warn(f"{noun}s_left_out", message.strip())

    def left_out(self, subject: Subject) -> list[LeftOut]:
        return [
            LeftOut(reason=reason, count=len(ids), ids=ids[:IDS_IN_SUMMARY].to_pylist())
            for about, reason, ids in self._left_out
            if about == subject
        ]

    def table(self) -> pa.Table:
        schema = pa.schema(dict.fromkeys(["what", "id", "reason"], pa.string()))
        batches = [
            pa.record_batch([pa.repeat(about, len(ids)), ids, pa.repeat(why, len(ids))], schema)
            for about, why, ids in self._left_out
        ]
        return pa.Table.from_batches(batches, schema)
