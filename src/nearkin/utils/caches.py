"""Where work is kept between processes, and a check that it comes back as it was written."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_folders(name: str, root: Path | None = None) -> Iterator[Path]:
    """Yield the user's own folder of this name, then a temporary one. Either may be read-only."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    with suppress(OSError):
        yield from _if_private(root or user_cache_path("nearkin"), name, user)
    with suppress(OSError):
        yield from _if_private(Path(tempfile.gettempdir(), f"nearkin-{user}"), name, user)


def _if_private(root: Path, name: str, user: int) -> Iterator[Path]:
    """The files hold code or the user's data, so a folder of someone else's is never used."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.lstat().st_uid == user:
        (root / name).mkdir(mode=0o700, exist_ok=True)
        yield root / name


def sealed(key: bytes, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key)).to_bytes(4, "little") + content


def unsealed(key: bytes, stored: bytes) -> bytes | None:
    """Return the content that was sealed under this key, or None if it is damaged."""
    return stored[4:] if sealed(key, stored[4:]) == stored else None
