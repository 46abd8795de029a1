"""Short text, such as a name, as its words and their runs of three characters.

Each is known by a hash, so that nothing loops in Python, and one that is new still has a column.
"""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.readers.cells import without_point_zero
from nearkin.utils.containers.sequences import as_strings
from nearkin.utils.threads import for_each, spans, thread_count

_BITS = 22
WIDTH = 1 << _BITS
_LONGEST = 2000  # characters that count
_SHORT = 80  # characters in the usual cell
_SPACE = ord(" ")
_MIX = np.uint64(0x9E3779B97F4A7C15)
# Letters that Unicode does not take apart, and people write plainly.
_PLAIN = {
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "\u0131": "i",
    "ς": "\u03c3",
}


def is_short(texts: pl.Series, most: int = _SHORT) -> bool:
    return bool(texts.str.len_chars().sum() <= most * texts.count())


def folded(texts: pl.Series) -> pl.Series:
    """Drop case, accents and punctuation, and put one space around each word."""
    plain = without_point_zero(texts.fill_null("").str.slice(0, _LONGEST))
    plain = plain.str.normalize("NFKD").str.to_lowercase().str.replace_many(_PLAIN)
    plain = plain.str.replace_all(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f'\u2019.]", "")
    # People space a postcode or a telephone number as they like.
    is_code = plain.str.contains(r"^(\W*\w*\d\w*)+\W*$")
    plain = plain.str.replace_all(r"\W", "").zip_with(is_code, plain)
    # Where a character is about a word, names have too few runs of three in common.
    plain = plain.str.replace_all(r"[\p{Han}\p{Hiragana}\p{Katakana}]", " $0 ")
    return (" " + plain + " ").str.replace_all(r"[^\p{L}\p{M}\p{N}]+", " ")


def _grams(texts: pl.Series) -> Any:
    plain = folded(texts)
    text = as_strings(plain, "the text")
    codes, rows = text.values.ravel().astype(np.uint64), np.arange(len(text)).repeat(text.lengths)
    # Each row starts and ends with a space, so a run around any other character lies within it.
    middles = np.flatnonzero(codes != _SPACE)
    runs = (codes[middles - 1] << 42 | codes[middles] << 21 | codes[middles + 1]) * _MIX
    runs = (runs ^ runs >> 29) * _MIX
    firsts = np.flatnonzero(codes[middles - 1] == _SPACE)
    places = np.arange(len(middles)) - firsts.repeat(np.diff(firsts, append=len(middles)))
    words = np.add.reduceat(runs * (2 * places + 3).astype(np.uint64), firsts) * _MIX
    columns = (np.concatenate([runs, words]) >> (64 - _BITS)).astype(np.int64)
    cells = np.sort(rows[np.concatenate([middles, middles[firsts]])] << _BITS | columns)
    cells = cells[np.diff(cells, prepend=-1) > 0]
    starts = np.searchsorted(cells, np.arange(len(text) + 1) << _BITS).astype(np.int32)
    parts = np.ones(len(cells), np.float32), (cells % WIDTH).astype(np.int32), starts
    return sparse.csr_array(parts, (len(text), WIDTH))


def grams_of(texts: pl.Series) -> Any:
    """Return a sparse matrix with a 1 for each word and run that a text has."""
    size = max(100, int(300_000 // (texts.head(1000).str.len_bytes().sum() / 1000 + 1)))
    blocks, found = spans(len(texts), size), {}
    for_each(lambda b: found.update({b.start: _grams(texts[b])}), blocks, thread_count(None))
    return sparse.vstack([found[block.start] for block in blocks], "csr")
