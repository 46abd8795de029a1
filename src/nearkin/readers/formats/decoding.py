"""A file's bytes, and its text."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import chardet

from nearkin.utils.errors import InputError, listed

MOST_BYTES = 4 << 30
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_OTHER_SCRIPTS = ["cp1251", "cp932", "gb18030", "cp949", "big5hkscs"]
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
# Old documents have backspaces and escapes, for which chardet would take them to be no text.
_WITHOUT_CONTROLS = bytes.maketrans(bytes([*range(1, 9), *range(14, 32)]), b" " * 26)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def read_bytes(path: Path) -> bytes:
    """Return a file's content, unpacked if it is compressed, whatever its name."""
    check_size(path.name, path.stat().st_size)
    with path.open("rb") as file:
        raw = _all_of(file, path.name)
    is_bzip = raw[:3] == b"BZh" and raw[4:10] == b"1AY&SY"
    unpack = (
        bz2.open if is_bzip else next((u for m, u in _UNPACKERS.items() if raw.startswith(m)), None)
    )
    try:
        if unpack:
            return _all_of(unpack(io.BytesIO(raw)), path.name)
        return _only_file(raw, path.name) if raw.startswith(b"PK\x03\x04") else raw
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{path.name} cannot be unpacked: {error}.") from error


def is_npz(raw: bytes) -> bool:
    is_zip = raw.startswith(b"PK\x03\x04")
    return is_zip and all(n.endswith(".npy") for n in zipfile.ZipFile(io.BytesIO(raw)).namelist())


def _only_file(raw: bytes, name: str) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(raw))
    check_size(name, sum(entry.file_size for entry in archive.infolist()))
    if _WORKBOOK_PARTS & set(archive.namelist()) or is_npz(raw):
        return raw
    if "[Content_Types].xml" in archive.namelist():
        raise InputError(f"{name} is a Word or PowerPoint document, which nearkin does not read.")
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{name} must hold one table, but holds {listed(names) or 'nothing'}.")
    return archive.read(names[0])


def _all_of(file: Any, name: str) -> bytes:
    content = io.BytesIO()
    while block := file.read(1 << 24):
        check_size(name, content.tell() + len(block))
        content.write(block)
    return content.getvalue()


def check_size(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{name} holds more than {MOST_BYTES >> 30} GB, which is the limit.")


def encoding_of(raw: bytes, name: str) -> str:
    # A few accents or signs are too little to tell a code page by. Other scripts come in runs.
    has_runs = not raw.isascii() and re.search(rb"[\x80-\xff]{3}", raw)
    found = chardet.detect(
        raw.translate(_WITHOUT_CONTROLS),
        include_encodings=_ENCODINGS + _OTHER_SCRIPTS * bool(has_runs),
        max_bytes=len(raw) or 1,
    )
    if found["encoding"] is None:
        raise InputError(f"{name} is neither text nor a format that nearkin reads.")
    return found["encoding"]


def as_text(raw: bytes, name: str, encoding: str | None = None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding or encoding_of(raw, name)).read()
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{name} cannot be decoded ({error}). Give --encoding.") from error
    return text.removeprefix("\ufeff")
