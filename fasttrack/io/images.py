"""Still images and folders of them, read as a viewer shows them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fasttrack.core.arrays import FrameLike
from fasttrack.core.files import atomic_path
from fasttrack.core.frames import to_bgr8
from fasttrack.io.bit_depth import apply_table, display_table

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

# Named, because for some others Pillow starts an outside program, whatever the file is called.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "AVIF")
# Pillow's default of 75 blurs thin lines and small text.
JPEG_QUALITY = 92
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm"}
    | {".ppm", ".tif", ".tiff", ".webp"}
)
# Two numbers around one point. Three or more are a date, a time or a version.
_DECIMAL = re.compile(r"(?<![0-9])(?<![0-9]\.)([0-9]+)\.([0-9]+)(?!\.?[0-9])")


def is_image(path: Path) -> bool:
    """Whether the file's name marks it as a still image."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_animation(path: Path) -> bool:
    """Whether the file is a GIF or an AVIF that moves, and so is read as a video."""
    from PIL import Image

    if path.suffix.lower() in (".avif", ".gif"):
        with suppress(Exception), Image.open(path, formats=("AVIF", "GIF")) as image:
            return bool(getattr(image, "is_animated", False))
    return False


def natural_order(path: Path | str) -> list[str | int]:
    """A sort key under which ``2.png`` comes before ``10.png``."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """The images directly in `folder`, in numeric order, without hidden or stray files."""
    paths = (path for path in Path(folder).iterdir() if not path.name.startswith("."))
    images = [path for path in paths if is_image(path) and path.is_file()]
    return _in_numeric_order(sorted(path for path in images if not is_animation(path)))


def _in_numeric_order(paths: list[Path]) -> list[Path]:
    """``0.04`` comes before ``0.2``, but ``1.9`` before ``1.10``, where the point separates."""
    fractions = {match[2] for path in paths for match in _DECIMAL.finditer(path.stem)}
    # Only a counter ends in a needless zero, unless all have one width and the orders agree.
    is_counter = any(digits[0] != "0" and digits[-1] == "0" for digits in fractions)
    width = 0 if is_counter else max(map(len, fractions), default=0)

    def key(path: Path) -> list[str | int]:
        return natural_order(_DECIMAL.sub(lambda m: f"{m[1]}.{m[2].ljust(width, '0')}", path.stem))

    return sorted(paths, key=key)


def read_image(path: str | os.PathLike[str], *, unchanged: bool = False) -> NDArray[Any]:
    """Read an image as a viewer shows it: upright, and with 16-bit data scaled to its range.

    Args:
        path: A JPEG, PNG, BMP, PPM, TIFF, WebP, GIF or AVIF file.
        unchanged: Keep transparency as a fourth channel, and 16-bit gray as (H, W) uint16.

    Returns:
        (H, W, 3) BGR uint8, unless `unchanged`.

    Raises:
        ValueError: The file is not such an image, or is damaged.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_image(f"{folder}/gray.png", np.full((48, 64), 128, np.uint8))
        ...     read_image(f"{folder}/gray.png").shape
        (48, 64, 3)
    """
    if unchanged:
        with _opened(path) as image:
            return _to_array(image, unchanged=True)
    pixels = read_pixels(path)
    return apply_table(pixels, display_table([pixels])) if pixels.dtype == np.uint16 else pixels


def read_pixels(path: str | os.PathLike[str]) -> NDArray[Any]:
    """As `read_image`, but 16-bit data stays uint16, gray or BGR, for the caller to scale."""
    with _opened(path) as image:
        if _is_deep_colour(image):
            return _read_deep_colour(Path(path), image)
        pixels = _to_array(image, unchanged=False)
        return to_bgr8(pixels) if pixels.dtype == np.float32 else pixels


def read_thumbnail(path: Path, side: int) -> tuple[tuple[int, int], NDArray[np.float32]]:
    """An image's stored size, and its gray levels shrunk to a square. Cheap for a JPEG."""
    from PIL import Image

    with _opened(path) as image:
        size = image.size
        is_deep = image.mode.startswith(("I", "F")) or _is_deep_colour(image)
        image.draft("L", (side, side))
        gray = (Image.fromarray(read_image(path)) if is_deep else image).convert("L")
        return size, np.asarray(gray.resize((side, side), Image.Resampling.BOX), np.float32)


def page_count(path: Path) -> int:
    """How many pictures a TIFF stack or an animation holds. `read_image` gives the first."""
    from PIL import Image

    # A phone's JPEG may hold a preview or a depth map too, which are not frames. What is wrong
    # with a file that does not open is for `read_image` to say.
    with suppress(Exception), Image.open(path, formats=("TIFF", "WEBP", "PNG")) as image:
        return getattr(image, "n_frames", 1)
    return 1


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[ImageFile]:
    """The image, not yet decoded. Whatever is wrong with it becomes a `ValueError`."""
    from PIL import Image, UnidentifiedImageError

    with Path(path).open("rb") as file:
        try:
            yield Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError(
                f"{path} is not an image of a known kind ({', '.join(_FORMATS)})"
            ) from None
        except (OSError, SyntaxError, ValueError, RuntimeError, Image.DecompressionBombError) as e:
            raise ValueError(f"cannot read the image {path}: {e}") from e


def _to_array(image: Image, unchanged: bool) -> NDArray[Any]:
    from PIL import ImageOps

    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        stored = np.asarray(image)
        deep = stored.astype(np.float32 if image.mode == "F" else np.uint16)
        if image.mode != "F" and not np.array_equal(deep, stored):
            raise ValueError(f"its values run from {stored.min()} to {stored.max()}, past 0..65535")
        return deep
    mode, order = ("RGBA", "BGRA") if unchanged and image.has_transparency_data else ("RGB", "BGR")
    if image.mode != mode:
        image = image.convert(mode)
    pixels = np.frombuffer(bytearray(image.tobytes("raw", order)), np.uint8)
    return pixels.reshape(image.height, image.width, len(order))


def _is_deep_colour(image: ImageFile) -> bool:
    """Whether Pillow would keep only the top byte of each 16-bit channel."""
    if image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    return bool(re.search(r";16[BLN]|'RGB', 65535", str(image.tile[0].args)))


def _read_deep_colour(path: Path, image: ImageFile) -> NDArray[Any]:
    from PIL import ExifTags, Image

    from fasttrack.io.decoding.container import decode_picture

    channels = []
    for stored in np.moveaxis(decode_picture(path), 2, 0):
        channel = Image.fromarray(stored)
        tag = ExifTags.Base.Orientation
        channel.getexif()[tag] = Image.Image.getexif(image).get(tag, 1)  # PNG's own would decode.
        channels.append(_to_array(channel, unchanged=True))
    return np.dstack(channels)


def write_image(path: str | os.PathLike[str], frame: FrameLike) -> None:
    """Save a frame in the format that the path's suffix names.

    Args:
        path: The file, such as a PNG or a JPEG. One that exists is replaced, in one step.
        frame: A picture in BGR order, in any form that trackers take.

    Raises:
        ValueError: The suffix names no format.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_image(f"{folder}/red.png", np.full((4, 6, 3), (0, 0, 255), np.uint8))
        ...     read_image(f"{folder}/red.png")[0, 0].tolist()
        [0, 0, 255]
    """
    from PIL import Image

    with atomic_path(path) as temporary:
        Image.fromarray(to_bgr8(frame)[:, :, ::-1]).save(temporary, quality=JPEG_QUALITY)
