"""Everything that a job left out, guessed or lowered."""

from dataclasses import dataclass, field

import pyarrow as pa

from jointpls.notices import Notice, counted, examples
from jointpls.summary import LeftOut, Usage

IDS_IN_SUMMARY = 100


def some(ids: pa.Array) -> str:
    """The first few ids, for a message."""
    return examples(ids[:3].to_pylist(), len(ids))


@dataclass
class Ledger:
    warnings: list[Notice] = field(default_factory=list)
    _left_out: list[tuple[str | None, str, pa.Array]] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def retract(self, code: str) -> None:
        self.warnings = [each for each in self.warnings if each.code != code]

    def leave_out(self, block: str | None, ids: pa.Array, reason: str, remedy: str = "") -> None:
        """Features of `block` or, without one, samples."""
        if not len(ids):
            return
        self._left_out.append((block, reason, ids))
        noun = "feature" if block else "sample"
        message = f"Left out {counted(len(ids), noun)} {reason}: {some(ids)}. {remedy}"
        self.warn(f"{noun}s_left_out", message.strip())

    def extend(self, other: "Ledger") -> None:
        self.warnings += other.warnings
        self._left_out += other._left_out

    def left_out(self, block: str | None) -> list[LeftOut]:
        return [
            LeftOut(reason=reason, count=len(ids), ids=ids[:IDS_IN_SUMMARY].to_pylist())
            for about, reason, ids in self._left_out
            if about == block
        ]

    def sample_usage(self, used: int) -> Usage:
        return Usage(used=used, left_out=self.left_out(None))

    def table(self) -> pa.Table:
        schema = pa.schema(dict.fromkeys(["what", "id", "reason"], pa.string()))
        batches = [
            pa.record_batch(
                [pa.repeat(_what(about), len(ids)), ids, pa.repeat(why, len(ids))], schema
            )
            for about, why, ids in self._left_out
        ]
        return pa.Table.from_batches(batches, schema)


def _what(block: str | None) -> str:
    return f"{block}_feature" if block else "sample"
