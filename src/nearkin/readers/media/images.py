"""Images: finding the files that a table lists, and decoding them."""

import base64
import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nearkin.readers.cells import fold
from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, counted, listed, quoted
from nearkin.utils.locks import one_blas_thread
from nearkin.utils.memory import check_fits
from nearkin.utils.threads import for_each, spans, thread_count

WIDTH, HEIGHT = 200, 150
WHITE = 65535

_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
EXTENSIONS = {"jpg", "jpeg", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "pgm", "ppm"}
_IMAGES_PER_TASK = 32
_MOST_PIXELS = 80_000_000
_THUMBNAIL = (120, 120)
# What makes an image upright, for the EXIF orientations from 2 to 8.
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))

# A file's path below the image folder, one part per level.
_Parts = tuple[str, ...]


def is_file_below(folder: Path, cell: str) -> bool:
    """Tell whether a cell is the exact path of an image inside a folder."""
    path = PurePath(cell)
    is_inside = not path.anchor and ".." not in path.parts
    return is_inside and path.suffix[1:].lower() in EXTENSIONS and os.path.isfile(folder / path)  # noqa: PTH113 (It takes any text.)


def find_images(table: Table, column: str, folder: Path) -> list[Path]:
    """Return each row's file. A cell may omit folders and the extension, and differ in case."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if all(is_file_below(folder, cell) for cell in table.cells(column)):
        return [folder / cell for cell in table.cells(column)]
    by_name = _files_by_name(folder)
    paths, unfound = [], []
    for position, cell in enumerate(table.cells(column)):
        matches = _matches(cell, by_name)
        if len(matches) > 1:
            raise InputError(
                f"{table.place(column, position)}: {quoted(cell)} could be any of "
                f"{listed(sorted('/'.join(parts) for parts in matches))}. Give its full name."
            )
        if matches:
            paths.append(folder.joinpath(*matches[0]))
        else:
            unfound.append(position)
    if unfound:
        raise InputError(
            f"{table.place(column, unfound[0])}: there is no image "
            f"{quoted(table.cell(column, unfound[0]))} in {folder}. Images are missing for "
            f"{len(unfound):,} of {counted(len(table), 'row')}: add the files or remove the rows."
        )
    return paths


def read_images(
    paths: Sequence[Path],
    describers: Sequence[Callable[[Image.Image], np.ndarray]],
    advance: Callable[[int], None],
    white: int = WHITE,
) -> list[np.ndarray]:
    """Decode each image once, and return a matrix for each describer, with a row for each image."""
    firsts = [describe(open_image(paths[0])) for describe in describers]
    check_fits(len(paths) * sum(first.nbytes for first in firsts), "The images", "Use fewer.")
    matrices = [np.empty((len(paths), len(first)), first.dtype) for first in firsts]

    def decode_batch(batch: slice) -> None:
        for row, path in enumerate(paths[batch], batch.start):
            image = open_image(path, white)
            for matrix, describe in zip(matrices, describers, strict=True):
                matrix[row] = describe(image)
        advance(batch.stop - batch.start)

    # Pillow and NumPy release the interpreter lock while they work.
    with one_blas_thread():
        for_each(decode_batch, spans(len(paths), _IMAGES_PER_TASK), thread_count(None))
    return matrices


def grey_pixels(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("L").resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)).ravel()


def small_pixels(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((28, 28), Image.Resampling.BILINEAR)).ravel()


def thumbnail(path: Path, white: int = WHITE) -> str:
    """Return a small copy as a data URI, without the file's metadata."""
    small, file = ImageOps.contain(open_image(path, white), _THUMBNAIL), io.BytesIO()
    Image.fromarray(np.asarray(small)).save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _files_by_name(folder: Path) -> dict[str, list[_Parts]]:
    by_name = defaultdict(list)
    for parent, _, names in os.walk(folder):
        folders = Path(parent).relative_to(folder).parts
        for name in names:
            stem, dot, extension = fold(name).rpartition(".")
            if extension in EXTENSIONS or not dot:
                for key in {stem + dot + extension, stem} - {""}:
                    by_name[key].append((*folders, name))
    return by_name


def _matches(cell: str, by_name: dict[str, list[_Parts]]) -> list[_Parts]:
    *folders, name = [part for part in cell.replace("\\", "/").split("/") if part != "."] or [""]
    # One path must end with the other: 'cats/1.jpg' is never 'dogs/1.jpg'.
    matches = [
        parts
        for parts in by_name.get(fold(name), [])
        if all(fold(a) == fold(b) for a, b in zip(folders[::-1], parts[-2::-1], strict=False))
    ]
    if len(matches) > 1:
        matches = [parts for parts in matches if len(parts) == len(folders) + 1] or matches
        matches = [p for p in matches if name in (p[-1], p[-1].rpartition(".")[0])] or matches
    return matches


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps some TIFF files, and scrambles those that are turned.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise ValueError(f"it has more than {_MOST_PIXELS:,} pixels")
            yield image
    except (OSError, ValueError, SyntaxError, TypeError, Image.DecompressionBombError) as error:
        cause = "it is in no known format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read the image {path}: {cause}. In a study, --missing drop leaves it out."
        ) from error


def open_image(path: Path, white: int = WHITE) -> Image.Image:
    """Return the image upright, in 8-bit RGB."""
    with _opened(path) as image:
        image.load()  # This turns a TIFF upright, and takes its tag away.
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        rgb = _in_eight_bits(image, white).convert("RGB")
    return rgb if turn is None else rgb.transpose(turn)


def are_readable(paths: Sequence[Path]) -> np.ndarray:
    flags = np.zeros(len(paths), bool)

    def try_one(place: int) -> None:
        with suppress(InputError):
            flags[place] = bool(open_image(paths[place]))

    for_each(try_one, range(len(paths)), thread_count(None))
    return flags


def white_of(paths: Sequence[Path]) -> int:
    """Return the top of the bits that 16-bit images use, since a sensor may have only 10 or 12."""
    brightest = 0
    for path in paths:
        if path.suffix.lower() not in (".jpg", ".jpeg"):
            with _opened(path) as image:
                brightest = max(
                    brightest, np.asarray(image).max() if image.mode.startswith("I") else 0
                )
    return min(WHITE, (1 << max(8, int(brightest).bit_length())) - 1) if brightest else WHITE


def _in_eight_bits(image: Image.Image, white: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255, which turns a 16-bit image white.
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels are not 8-bit or 16-bit whole numbers")
        return Image.fromarray(np.rint(np.minimum(values / (white / 255), 255)).astype(np.uint8))
    if image.has_transparency_data:
        # The colour under a transparent pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
