import numpy as np
import polars as pl
import pytest
from PIL import ExifTags, Image, ImageOps

import nearkin
from nearkin.readers.media.images import (
    HEIGHT,
    WIDTH,
    find_images,
    grey_pixels,
    open_image,
    read_images,
)
from nearkin.readers.table import new_table
from nearkin.utils.errors import InputError


def read_grey_pixels(paths, advance):
    return read_images(paths, [grey_pixels], advance)[0]


RAMP = np.tile(np.arange(WIDTH, dtype=np.uint8), (HEIGHT, 1))


def find(folder, files, cells):
    for name in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    rows = np.arange(1, len(cells) + 1)
    table = new_table("list.csv", pl.DataFrame({"image": cells}), rows + 1)
    return [path.relative_to(folder).as_posix() for path in find_images(table, "image", folder)]


def decoded(image, path, **options):
    image.save(path, **options)
    return read_grey_pixels([path], lambda count: None).reshape(HEIGHT, WIDTH)


@pytest.mark.parametrize(
    "cell", ["Mole.1.JPG", "Mole.1", "mole.1.jpg", "a/Mole.1", r"C:\all\a\Mole.1.JPG"]
)
def test_ways_to_name_an_image(tmp_path, cell):
    assert find(tmp_path, ["a/Mole.1.JPG", "a/Mole.1.txt"], [cell]) == ["a/Mole.1.JPG"]


def test_a_namesake_in_another_folder_is_not_the_image(tmp_path):
    with pytest.raises(InputError, match=r"line 3 .*no image 'cats/1.jpg'.* 1 of 2 rows"):
        find(tmp_path, ["dogs/1.jpg"], ["dogs/1.jpg", "cats/1.jpg"])


def test_an_ambiguous_name_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"'x.jpg', 'x.png'"):
        find(tmp_path, ["x.jpg", "x.png"], ["x"])


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_color_modes_give_the_same_grey(tmp_path, mode):
    image = Image.fromarray(RAMP).convert(mode)
    np.testing.assert_array_equal(decoded(image, tmp_path / "a.png"), RAMP)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, name):
    image = Image.fromarray(RAMP.astype(np.uint16) * 257)
    np.testing.assert_array_equal(decoded(image, tmp_path / name), RAMP)


def test_transparent_is_white_at_any_size(tmp_path):
    assert (decoded(Image.new("RGBA", (7, 9)), tmp_path / "a.png") == 255).all()


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    on_its_side = Image.fromarray(np.rot90(RAMP))
    np.testing.assert_array_equal(decoded(on_its_side, tmp_path / "a.png", exif=exif), RAMP)


@pytest.mark.parametrize("bytes_kept", [0, 700])
def test_a_damaged_image_is_named(tmp_path, bytes_kept):
    path = tmp_path / "cut.jpg"
    Image.fromarray(RAMP).save(path)
    path.write_bytes(path.read_bytes()[:bytes_kept])
    with pytest.raises(InputError, match=r"cut\.jpg"):
        read_grey_pixels([path], lambda count: None)


def test_threads_keep_the_order(tmp_path):
    for shade in range(3):
        Image.new("L", (2, 2), shade).save(tmp_path / f"{shade}.png")
    shades, counts = [i % 3 for i in range(140)], []
    pixels = read_grey_pixels([tmp_path / f"{shade}.png" for shade in shades], counts.append)
    assert pixels.dtype == np.uint8
    assert pixels[:, 0].tolist() == shades
    assert sum(counts) == 140


def test_dim_sixteen_bit_images_differ(tmp_path):
    for label, value in (("dark", 30), ("bright", 120)):
        (tmp_path / "data" / label).mkdir(parents=True)
        for n in range(6):
            Image.fromarray(np.full((8, 8), value + n, np.uint16)).save(
                tmp_path / f"data/{label}/{n}.png"
            )
    (tmp_path / "data/dark/cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match="--missing drop"):
        nearkin.study(tmp_path / "data")
    nearkin.study(tmp_path / "data", missing="drop", out=tmp_path / "out")
    model = nearkin.load(tmp_path / "out/model.nearkin")
    assert [model.predict(tmp_path / f"data/{n}/0.png")[0] for n in ("dark", "bright")] == [
        "dark",
        "bright",
    ]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "suffix"), [("L", "tif"), ("RGBA", "tif"), ("RGB", "png")])
def test_every_orientation(mode, suffix, orientation, tmp_path):
    image = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6)).convert(mode)
    image.getexif()[274] = orientation
    image.save(path := tmp_path / f"turned.{suffix}", exif=image.getexif())
    np.testing.assert_array_equal(open_image(path), ImageOps.exif_transpose(image).convert("RGB"))
