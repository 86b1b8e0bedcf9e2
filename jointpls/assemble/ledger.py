"""Everything that a job left out, guessed or lowered."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from jointpls.io.models import Arrays, pack_ids, unpack_ids
from jointpls.notices import Notice, examples
from jointpls.summary import LeftOut, Usage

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

    def extend(self, other: "Ledger") -> None:
        self.warnings += other.warnings
        self._left_out += other._left_out

    def packed(self) -> dict[str, NDArray[np.uint8]]:
        """As arrays, to be handed to a later task."""
        entries = [entry[:2] for entry in self._left_out]
        ids = {f"ids{number}": pack_ids(entry[2]) for number, entry in enumerate(self._left_out)}
        return {"text": np.frombuffer(to_json([self.warnings, entries]), np.uint8), **ids}

    @classmethod
    def unpacked(cls, arrays: Arrays) -> Self:
        warnings, entries = from_json(arrays["text"].tobytes())
        left_out = [(*entry, unpack_ids(arrays[f"ids{n}"])) for n, entry in enumerate(entries)]
        return cls([Notice(**warning) for warning in warnings], left_out)

    def left_out(self, subject: Subject) -> list[LeftOut]:
        return [
            LeftOut(reason=reason, count=len(ids), ids=ids[:IDS_IN_SUMMARY].to_pylist())
            for about, reason, ids in self._left_out
            if about == subject
        ]

    def sample_usage(self, used: int) -> Usage:
        return Usage(used=used, left_out=self.left_out("sample"))

    def table(self) -> pa.Table:
        schema = pa.schema(dict.fromkeys(["what", "id", "reason"], pa.string()))
        batches = [
            pa.record_batch([pa.repeat(about, len(ids)), ids, pa.repeat(why, len(ids))], schema)
            for about, why, ids in self._left_out
        ]
        return pa.Table.from_batches(batches, schema)
