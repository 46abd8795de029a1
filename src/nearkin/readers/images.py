"""Images listed in a table: finding their files, and decoding them to rows of grey pixels."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from joblib import cpu_count
from PIL import Image, ImageOps

from nearkin.readers.cells import fold
from nearkin.readers.errors import InputError, counted, listed, quoted
from nearkin.readers.table import Table

WIDTH, HEIGHT = 200, 150

_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
_EXTENSIONS = {"jpg", "jpeg", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "pgm", "ppm"}
_IMAGES_PER_TASK = 64

# A file's path below the image folder, one part per level.
_Parts = tuple[str, ...]


def find_images(table: Table, column: str, folder: Path) -> list[Path]:
    """Return each row's file. A cell may omit folders and the extension, and differ in case."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    by_name = _files_by_name(folder)
    paths, unfound = [], []
    for position, cell in enumerate(table.cells[column]):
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
            f"{quoted(table.cells[column][unfound[0]])} in {folder}. Images are missing for "
            f"{len(unfound):,} of {counted(len(table), 'row')}: add the files or remove the rows."
        )
    return paths


def read_grey_pixels(paths: Sequence[Path], advance: Callable[[int], None]) -> np.ndarray:
    """Return one uint8 row of HEIGHT × WIDTH pixels per image, reporting each batch's size."""
    pixels = np.empty((len(paths), HEIGHT * WIDTH), np.uint8)

    def decode_batch(start: int) -> int:
        batch = paths[start : start + _IMAGES_PER_TASK]
        for row, path in enumerate(batch, start):
            pixels[row] = _decode(path)
        return len(batch)

    # Pillow releases the interpreter lock while it decodes.
    with ThreadPoolExecutor(cpu_count()) as pool:
        for count in pool.map(decode_batch, range(0, len(paths), _IMAGES_PER_TASK)):
            advance(count)
    return pixels


def _files_by_name(folder: Path) -> dict[str, list[_Parts]]:
    by_name = defaultdict(list)
    for parent, _, names in os.walk(folder):
        folders = Path(parent).relative_to(folder).parts
        for name in names:
            stem, dot, extension = fold(name).rpartition(".")
            if extension in _EXTENSIONS or not dot:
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


def _decode(path: Path) -> np.ndarray:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            ImageOps.exif_transpose(image, in_place=True)
            grey = _to_grey(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}.") from error
    return np.asarray(grey.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)).ravel()


def _to_grey(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255, which turns a 16-bit image white.
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels are not 8-bit or 16-bit whole numbers")
        return Image.fromarray(np.rint(values / 257).astype(np.uint8))
    if image.has_transparency_data:
        # The colour under a transparent pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")
