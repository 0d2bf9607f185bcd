"""Still images and folders of them, read as a viewer shows them."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fasttrack.core.arrays import FrameLike
from fasttrack.core.files import atomic_path
from fasttrack.core.frames import to_bgr8

if TYPE_CHECKING:
    from PIL.Image import Image

# Named, because for some others Pillow starts an outside program, whatever the file is called.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF")
# Pillow's default of 75 blurs thin lines and small text.
JPEG_QUALITY = 92
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)


def is_image(path: Path) -> bool:
    """Whether the file's name marks it as a still image."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def natural_order(path: Path) -> list[str | int]:
    """A sort key under which ``2.png`` comes before ``10.png``."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """The images directly in `folder`, in numeric order, without hidden or stray files."""
    paths = (path for path in Path(folder).iterdir() if not path.name.startswith("."))
    return sorted((path for path in paths if is_image(path) and path.is_file()), key=natural_order)


def read_image(path: str | os.PathLike[str], *, unchanged: bool = False) -> NDArray[Any]:
    """Read an image, turned upright by its EXIF orientation, as (H, W, 3) BGR uint8.

    With `unchanged`, transparency is kept as a fourth channel and a 16-bit gray
    image stays (H, W) uint16.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    with Path(path).open("rb") as file:
        try:
            image = Image.open(file, formats=_FORMATS)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_array(image, unchanged)
        except UnidentifiedImageError:
            raise ValueError(
                f"{path} is not an image of a known kind ({', '.join(_FORMATS)})"
            ) from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise ValueError(f"cannot read the image {path}: {error}") from error


def page_count(path: Path) -> int:
    """How many pictures a TIFF stack or an animation holds. `read_image` gives the first."""
    from PIL import Image

    # A phone's JPEG may hold a preview or a depth map too, which are not frames. What is wrong
    # with a file that does not open is for `read_image` to say.
    with suppress(Exception), Image.open(path, formats=("TIFF", "WEBP", "PNG")) as image:
        return getattr(image, "n_frames", 1)
    return 1


def _to_array(image: Image, unchanged: bool) -> NDArray[Any]:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        stored = np.asarray(image)
        deep = stored.astype(np.float32 if image.mode == "F" else np.uint16)
        if image.mode != "F" and not np.array_equal(deep, stored):
            raise ValueError(f"its values run from {stored.min()} to {stored.max()}, past 0..65535")
        return deep if unchanged else to_bgr8(deep)
    mode, order = ("RGBA", "BGRA") if unchanged and image.has_transparency_data else ("RGB", "BGR")
    if image.mode != mode:
        image = image.convert(mode)
    pixels = np.frombuffer(bytearray(image.tobytes("raw", order)), np.uint8)
    return pixels.reshape(image.height, image.width, len(order))


def write_image(path: str | os.PathLike[str], frame: FrameLike) -> None:
    """Save a frame in the format that the path's suffix names."""
    from PIL import Image

    with atomic_path(path) as temporary:
        Image.fromarray(to_bgr8(frame)[:, :, ::-1]).save(temporary, quality=JPEG_QUALITY)
