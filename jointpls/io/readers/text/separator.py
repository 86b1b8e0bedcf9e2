"""Which character separates the cells."""

import re
from collections import Counter
from collections.abc import Iterable

WHITESPACE = b" \t"
COMMENT = r"^([#!^]([^0-9\n]|$)|```)"  # `#12` is an id.

_PUNCTUATION = (b"\t", b",", b";", b"|")
_LINES_SAMPLED = 300
# Formats with tabs, whose lines of metadata can outnumber those of their table.
_SECTIONED = (b"#METABOLOMICS WORKBENCH", b"^HEADER")
_DECLARATION = re.compile(rb'\A"?sep=([\t,;| ])"?[\t,;]*(?=\n)', re.IGNORECASE)
_QUOTED = re.compile(rb'"[^"]*"')
_COMMENT_LINE = re.compile(f"{COMMENT}.*\n".encode(), re.MULTILINE)
_TAB_BETWEEN_CELLS = re.compile(rb"[^\s,;|] *\t\s*[^\s,;|]")
_SPACED_DECIMAL_COMMA = re.compile(rb"(?<= )-?\d++,\d++(?!\S*,)")


def is_comment(text: str) -> bool:
    return bool(re.match(COMMENT, text))


def without_comments(block: bytes) -> bytes:
    # Looking for a byte is many times faster than the pattern, and most blocks have none.
    return _COMMENT_LINE.sub(b"", block) if any(mark in block for mark in b"#!^`") else block


def find_separator(blocks: list[bytes]) -> tuple[bytes, list[bytes]]:
    """The separator of a file that starts with `blocks`, and those without Excel's `sep=`."""
    if blocks and (declared := _DECLARATION.match(blocks[0])):
        separator = WHITESPACE if declared[1] == b" " else declared[1]
        return separator, [blocks[0][declared.end() :], *blocks[1:]]
    if blocks and blocks[0].startswith(_SECTIONED) and b"\t" in blocks[0]:
        return b"\t", blocks
    lines = _first_lines(map(without_comments, blocks)) or _first_lines(blocks)
    return _most_regular(lines) if lines else b",", blocks


def _first_lines(blocks: Iterable[bytes]) -> list[bytes]:
    return [
        line
        for block in blocks
        for line in _QUOTED.sub(b"q", block).lstrip().split(b"\n", _LINES_SAMPLED)[:-1]
        if line.strip()
    ]


def _most_regular(lines: list[bytes]) -> bytes:
    """The character that cuts most lines into the same number of cells."""

    def rank(separator: bytes) -> tuple[int, bool, bool, int]:
        agreeing = _agreeing([line.count(separator) for line in lines])
        # In a tie, the one that ends the id: `S1;1,5` and `cg1,A;B`. Ids do contain pipes.
        return agreeing, separator == b"\t", separator != b"|", -lines[-1].find(separator)

    body = lines[len(lines) // 2 :]
    # Even where rows differ in length, as in a GMT.
    if all(b"\t" in line and _TAB_BETWEEN_CELLS.search(line) for line in body):
        return b"\t"
    best = max(_PUNCTUATION, key=rank)
    # Titles and names are full of spaces, so spaces separate only where punctuation is rare.
    if best == b"," and b" " in body[-1]:
        body = [_SPACED_DECIMAL_COMMA.sub(b"0", line) for line in body]
    if sum(best in line for line in body) >= 0.8 * len(body):
        return best
    by_spaces = _agreeing([len(line.split()) - 1 for line in lines])
    return WHITESPACE if by_spaces > rank(best)[0] else best


def _agreeing(counts: list[int]) -> int:
    """How many lines have the usual number of separators, or one fewer as R's header has."""
    frequency = Counter(count for count in counts if count)
    return max((frequency[count] + min(1, frequency[count - 1]) for count in frequency), default=0)
