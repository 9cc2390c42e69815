"""Text files, and their lines from either end."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from napari_spi.errors import SpiError

MAX_BYTES = 2**31
BLANK = " \t,;|\r\n"  # all that an empty row holds
_PADDING = "\0\x1a"
_CONTROL = re.compile("[\1-\10\16-\31]")
_HEAD, _LONG = 2**12, 2**24

Line = tuple[int, str]  # where it starts, and its text with the line feed


class _Mapped(mmap.mmap):
    """A long file's bytes, without the time and memory of a copy."""

    def startswith(self, prefix: bytes) -> bool:
        return self[: len(prefix)] == prefix


def decode(content: bytes | _Mapped) -> str:
    """Return the text. Bytes that are neither UTF-8 nor UTF-16 become U+FFFD; numbers are ASCII."""
    return webencodings.decode(content, "utf-8")[0].rstrip(_PADDING)


def is_text(head: bytes) -> bool:
    """Whether there are no control characters, other than NUL padding here and there."""
    text = decode(head[:_HEAD])
    return 20 * len(re.findall("\0+", text)) < len(text) and not _CONTROL.search(text)


def load_text(path: Path) -> str:
    """Return a file's text, whose lines end in LF or CRLF."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise SpiError(f"Text files go up to {MAX_BYTES >> 30} GiB; save it in a binary format.")
    with path.open("rb") as file:
        content = (
            _Mapped(file.fileno(), 0, access=mmap.ACCESS_READ) if size > _LONG else file.read()
        )
    text = decode(content).replace("−", "-").replace("．", ".")
    if re.search("\r[^\n]", text[:_HEAD]) or "\n" not in text:
        return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text


def forwards(text: str, start: int = 0) -> Iterator[Line]:
    """Yield the lines that are not blank."""
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        if (line := text[start:end]).strip(BLANK):
            yield start, line
        start = end


def backwards(text: str, start: int, end: int) -> Iterator[Line]:
    while end > start:
        begin = text.rfind("\n", start, end - 1) + 1 or start
        if (line := text[begin:end]).strip(BLANK):
            yield begin, line
        end = begin
