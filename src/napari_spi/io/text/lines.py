"""Text files as lines. They stay bytes, so that a large one is neither decoded nor copied."""

import codecs
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from napari_spi.errors import SpiError

MAX_BYTES = 2**31
SAMPLE_LINES = 40
_SAMPLE_BYTES = 2**16
_LINE = re.compile(rb"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_PADDING = b"\0\x1a"

Text = bytes | mmap.mmap


def is_text(head: bytes) -> bool:
    """Whether there are no control characters, other than NUL padding here and there."""
    head = head.rstrip(_PADDING)
    paddings = len(re.findall(rb"\0+", head)) if b"\0" in head else 0
    return 20 * paddings < len(head) and not re.search(rb"[\x01-\x08\x0e-\x19]", head)


@contextmanager
def mapped_text(path: Path) -> Iterator[Text]:
    """Yield a file's content without a byte order mark or padding at its end."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise SpiError(f"Text files go up to {MAX_BYTES >> 30} GiB; save it in a binary format.")
    if size == 0:
        raise SpiError(f"{path.name} is empty.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        bare = text[:3] != codecs.BOM_UTF8 and text[-1] not in _PADDING
        yield text if bare else text[:].rstrip(_PADDING).removeprefix(codecs.BOM_UTF8)


def load_text(path: Path) -> bytes:
    with mapped_text(path) as text:
        return text[:]


def decode(text: bytes) -> str:
    return text.decode(errors="replace").rstrip("\r\n")


def lines_forwards(text: Text, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield where each line starts, and the line with its ending."""
    return ((match.start(), match[0]) for match in _LINE.finditer(text, start))


def lines_backwards(text: Text, start: int = 0) -> Iterator[tuple[int, bytes]]:
    end, size = len(text), _SAMPLE_BYTES // 16
    while end > start:
        size *= 2
        begin = max(start, end - size)
        lines = text[begin:end].splitlines(keepends=True)
        for line in reversed(lines[begin > start :]):
            end -= len(line)
            yield end, line


def sample_of(lines: Iterator[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """Return the first lines that are not blank."""
    sample, size = [], 0
    for entry in islice((entry for entry in lines if entry[1].strip(b" \t,;\r\n")), SAMPLE_LINES):
        sample.append(entry)
        size += len(entry[1])
        if size > _SAMPLE_BYTES and len(sample) > 2:
            break
    return sample
