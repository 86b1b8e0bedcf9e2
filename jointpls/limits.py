"""Bounds on a worker's time and memory. 1,000 by 850,000 fits with room, either way round."""

BLOCK_BYTES = 1 << 20
BATCH_CELLS = 1 << 21
MAX_FILE_BYTES = 32 << 30  # Unpacked too. A service can set another.
MAX_LINE_BYTES = 64 << 20
MAX_QUOTED_BYTES = 1 << 20
MAX_LINES = 10_000_000
MAX_COLUMNS = 3_000_000
MAX_SHEET_COLUMNS = 5_000
MAX_MEMBERSHIPS = 20_000_000
MAX_WORKBOOK_CELLS = 30_000_000  # A sheet is loaded whole, at 32 bytes a cell.
MAX_WORKBOOK_BYTES = 2 << 30  # Unzipped. A cell takes about 50.
MAX_R_BYTES = 4 << 30  # Unpacked. The library holds four copies of it at once.
MAX_ID_BYTES = 10_000
# Ids, sample sheets and maps stay in memory; the numbers of a matrix do not.
MAX_HELD_BYTES = 512 << 20


# Of one column of a sample sheet.
MAX_CLASSES = 1000
