"""JPEG in, PNG out: compressing again would put back the kind of noise just removed."""

import io
import struct
import threading
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from PIL import Image, ImageCms
from PIL.JpegImagePlugin import JpegImageFile

from raydenoise.data.formats import png
from raydenoise.data.formats._file import LARGEST_DECODE, ImageFile, Series
from raydenoise.data.pixels import Allocate, Pixels, require_size

_METRES_PER_INCH = 0.0254
_LARGEST_PNG_INTEGER = 2**31 - 1
_OPENING = threading.Lock()


def read(stream: IO[bytes], allocate: Allocate) -> ImageFile:
    image = _opened(stream)
    require_size("a JPEG", image.width * image.height * len(image.mode), LARGEST_DECODE)
    info, notes = dict(image.info), []
    if "mp" in info:
        notes.append("the further pictures embedded in it are dropped")
    if image.mode == "CMYK":
        image = _as_srgb(image, info.pop("icc_profile", None))
        notes.append("its CMYK becomes sRGB")
    pixels = np.asarray(image)

    def write(target: IO[bytes], results: Sequence[Pixels | None]) -> None:
        result = pixels if results[0] is None else results[0][:,]
        target.write(png.encode(result, list(_chunks(info))))

    return ImageFile([Series(pixels, "YXS"[: pixels.ndim])], write, notes)


def _opened(stream: IO[bytes]) -> Image.Image:
    """Pillow's limit on pixels lies below today's cameras. It is a global, so it is put back."""
    with _OPENING:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImageFile(stream)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _as_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image.convert("RGB")
    srgb = ImageCms.createProfile("sRGB")
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    assert converted is not None  # only an in-place conversion returns None
    return converted


def _chunks(info: dict[Any, Any]) -> Iterator[png.Chunk]:
    if info.get("icc_profile"):
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(info["icc_profile"])
    if "exif" in info:
        yield b"eXIf", info["exif"].removeprefix(b"Exif\0\0")
    per_metre = [float(dpi) / _METRES_PER_INCH for dpi in info.get("dpi", ())]
    if per_metre and all(1 <= density <= _LARGEST_PNG_INTEGER for density in per_metre):
        yield b"pHYs", struct.pack(">IIB", *map(round, per_metre), 1)
    if "xmp" in info:
        yield b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + info["xmp"]
    if "comment" in info:
        yield b"tEXt", b"Comment\0" + info["comment"].replace(b"\0", b"")
