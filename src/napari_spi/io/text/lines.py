"""Text files as lines. They stay bytes, so that a large one is never decoded whole."""

import codecs
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from napari_spi.errors import SpiError

MAX_BYTES = 2**31
SAMPLE_LINES = 40
BLANK = b" \t,;\r\n"  # all that an empty row holds
_MAPPED_BYTES = 2**20
_SAMPLE_BYTES = 2**16
_LINE = re.compile(rb"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_PADDING = b"\0\x1a"
_CONTROL = bytes([*range(1, 9), *range(14, 26)])

Text = bytes | mmap.mmap
Lines = Iterator[tuple[int, bytes]]  # where each line starts, and the line with its ending


def is_text(head: bytes) -> bool:
    """Whether there are no control characters, other than NUL padding here and there."""
    head = head.rstrip(_PADDING)
    paddings = len(re.findall(rb"\0+", head)) if b"\0" in head else 0
    return 20 * paddings < len(head) and head.translate(None, _CONTROL) == head


def load_text(path: Path) -> bytes:
    """Return a file's content without a byte order mark, or padding at its end."""
    if path.stat().st_size > MAX_BYTES:
        raise SpiError(f"Text files go up to {MAX_BYTES >> 30} GiB; save it in a binary format.")
    with path.open("rb", buffering=0) as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        return file.read().rstrip(_PADDING)


@contextmanager
def mapped_text(path: Path) -> Iterator[Text]:
    """Yield what `load_text` returns, without the time and memory of a copy where possible."""
    if _MAPPED_BYTES < path.stat().st_size <= MAX_BYTES:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            if text[:3] != codecs.BOM_UTF8 and text[-1] not in _PADDING:
                yield text
                return
    yield load_text(path)


def decode(text: bytes) -> str:
    return text.decode(errors="replace").rstrip("\r\n")


def with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def count_lines(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in text:
        ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1


def forwards(text: Text, start: int = 0) -> Lines:
    return ((match.start(), match[0]) for match in _LINE.finditer(text, start))


def backwards(text: Text, start: int = 0) -> Lines:
    end, size = len(text), _SAMPLE_BYTES // 64
    while end > start:
        size *= 2
        begin = max(start, end - size)
        lines = text[begin:end].splitlines(keepends=True)
        for line in reversed(lines[begin > start :]):  # The first may be only a line's end.
            end -= len(line)
            yield end, line


def sampled(lines: Lines) -> list[tuple[int, bytes]]:
    """Return the first lines that are not blank."""
    sample, size = [], 0
    for entry in islice((entry for entry in lines if entry[1].strip(BLANK)), SAMPLE_LINES):
        sample.append(entry)
        size += len(entry[1])
        if size > _SAMPLE_BYTES and len(sample) > 2:
            break
    return sample
