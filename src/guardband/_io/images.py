"""Reading the mask or the scores that were saved in an image file."""

from pathlib import Path
from typing import Any

import numpy as np

from guardband._core.errors import InputError, explain_read_errors
from guardband._core.extras import import_extra
from guardband._core.types import Array

NIFTI = (".nii", ".nii.gz")
_MAX_PIXELS = 1 << 31
_ORIENTATION_TAG = 274


def read(path: Path, *, is_mask: bool) -> Array:
    """Read one image, or a volume if the file has several pages."""
    with path.open("rb") as stream:
        is_tiff = stream.read(2) in (b"II", b"MM")
    pages = _read_tiff(path, is_mask) if is_tiff else _read_with_pillow(path, is_mask)
    return pages[0] if len(pages) == 1 else np.stack(pages)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI)


def read_nifti(path: Path) -> Array:
    """Read a volume with its axes as stored, and its values scaled as its header says."""
    return np.asarray(_open_nifti(path).dataobj)


def write_nifti(mask: Array, like: Path, path: Path) -> None:
    """Save a mask on the grid of another volume."""
    volume = _open_nifti(like)
    type(volume)(mask.astype(np.uint8), volume.affine).to_filename(path)


def check_same_grid(first: Path, second: Path) -> None:
    """Refuse two NIfTI volumes whose voxels lie in different places, as when one is mirrored."""
    if not np.allclose(_open_nifti(first).affine, _open_nifti(second).affine, 1e-3, 1e-2):
        raise InputError(
            f"{first} and {second} differ in orientation, spacing or origin. Resample the scores "
            "to the mask's grid, and save them with its affine."
        )


def _open_nifti(path: Path) -> Any:
    nibabel = import_extra("nibabel", "nifti", "Reading NIfTI")
    errors = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError)
    with explain_read_errors(path, errors, "Check that it is a whole NIfTI file."):
        return nibabel.load(path)


def _read_with_pillow(path: Path, is_mask: bool) -> list[Array]:
    """Read each page of a PNG, BMP or TIFF file as one channel."""
    from PIL import Image, ImageSequence

    pages = []
    with Image.open(path, formats=("PNG", "BMP", "TIFF")) as image:
        if image.mode.startswith("RGB") and ";16" in str(image.tile):
            raise InputError(f"{path} has 16-bit colour, which would be rounded. Save one channel.")
        for page in ImageSequence.Iterator(image):
            _check_orientation(path, page.getexif().get(_ORIENTATION_TAG, 1))
            if "transparency" in page.info and page.mode != "I;16":
                _check_opacity(path, *_split_alpha(np.array(page.convert("RGBA"))))
            pixels = np.array(page)
            if page.mode == "P":
                palette = np.reshape(page.getpalette("RGB") or (), (-1, 3))
                pages.append(_apply_palette(path, pixels, palette, is_mask))
            else:
                pages.append(_to_one_channel(path, pixels))
    return pages


def _read_tiff(path: Path, is_mask: bool) -> list[Array]:
    """Read each page of a TIFF file with tifffile.

    Pillow would misread signed and big-endian samples, and lacks the wider types.
    """
    import tifffile

    with tifffile.TiffFile(path) as file:
        pages: list[Any] = [page.aspage() for page in file.pages]
        in_pages, in_series = (sum(each.size for each in part) for part in (pages, file.series))
        if not pages or max(in_pages, in_series) > _MAX_PIXELS:
            raise InputError(f"{path} has no image, or too large a one. Save it as an NPY file.")
        for page in pages:
            _check_orientation(path, page.tags.valueof(_ORIENTATION_TAG, 1))
        if pages[0].compression not in tifffile.TIFF.DECOMPRESSORS or pages[0].predictor == 3:
            return _read_compressed_tiff(path, file, is_mask)
        slices = ((page, page.asarray()) for page in pages)
        if in_series > in_pages:  # a stack with one header for all its slices, as ImageJ may save
            stack = file.series[0].asarray().reshape(-1, *pages[0].shape)
            slices = ((pages[0], pixels) for pixels in stack)
        arrays = []
        for page, pixels in slices:
            if page.axes[0] == "S" and file.is_shaped:
                # This is a volume of 3 or 4 slices, stored as colour.
                arrays.append(pixels)
            elif page.photometric == tifffile.PHOTOMETRIC.PALETTE:
                arrays.append(_apply_palette(path, pixels, page.colormap.T >> 8, is_mask))
            else:
                pixels = _to_one_channel(
                    path, np.moveaxis(pixels, 0, -1) if page.axes[0] == "S" else pixels
                )
                is_inverted = is_mask and page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
                # tifffile marks any boolean array as "0 is white", and means nothing by it.
                if is_inverted and not (file.is_shaped and pixels.dtype.kind == "b"):
                    pixels = _as_shown(path, pixels, page.bitspersample)
                arrays.append(pixels)
        return arrays


def _read_compressed_tiff(path: Path, file: Any, is_mask: bool) -> list[Array]:
    """Read a TIFF file that tifffile cannot decompress, with Pillow.

    tifffile needs a large optional package for LZW and the fax codes, which Pillow has.
    """
    dtype = file.pages[0].dtype
    is_misread = dtype.name not in ("bool", "uint8", "uint16", "int32", "float32")
    is_misread |= dtype.itemsize > 2 and file.byteorder == ">"
    if file.pages[0].photometric == 0:  # 0 is white, and Pillow inverts some such images
        is_misread |= not is_mask or dtype.kind != "b"
    if is_misread:
        raise InputError(f"{path} is compressed in a way that needs: pip install imagecodecs")
    return _read_with_pillow(path, is_mask)


def _check_orientation(path: Path, orientation: int) -> None:
    """Refuse an image that a viewer would turn or mirror, as most loaders of arrays would not."""
    if orientation in range(2, 9):
        raise InputError(
            f"{path} has an orientation tag, so it could be read turned or as stored. Save it "
            "without the tag, the same way up as the file that it is paired with."
        )


def _as_shown(path: Path, pixels: Array, bits: int) -> Array:
    """Return the white pixels of a mask in which 0 is white. Refuse one that also has greys."""
    if not np.isin(pixels, (0, 2**bits - 1)).all():
        raise InputError(
            f"{path} shows 0 as white, so its marked pixels could be either. Save it with 0 as "
            "black (photometric='minisblack'), or as an NPY file."
        )
    return np.asarray(pixels == 0)


def _apply_palette(path: Path, indices: Array, palette: Array, is_mask: bool) -> Array:
    """Return the values that a palette image stands for.

    A mask's indices are its classes, unless its palette is grey and shows index 0 as marked.
    """
    is_grey = bool((palette == palette[:, :1]).all())
    if is_mask and not (is_grey and palette[0, 0] > 0):
        return indices
    shown = _to_one_channel(path, palette[indices])
    if is_mask and np.isin(shown, (0, 255)).all():
        return np.asarray(shown == 255)
    return shown


def _to_one_channel(path: Path, pixels: Array) -> Array:
    """Return the grey level of each pixel. Refuse an image in colour."""
    if pixels.ndim == 2:
        return pixels
    grey, opacity = _split_alpha(pixels)
    if pixels.shape[-1] > 2 and (pixels[..., :3] != pixels[..., :1]).any():
        raise InputError(f"{path} is in colour. Save masks and scores with one channel.")
    _check_opacity(path, grey, opacity)
    return grey


def _split_alpha(pixels: Array) -> tuple[Array, Array | None]:
    """Return each pixel's brightest colour channel, and the alpha channel if there is one."""
    if pixels.shape[-1] in (2, 4):
        return pixels[..., :-1].max(axis=-1), pixels[..., -1]
    return pixels.max(axis=-1), None


def _check_opacity(path: Path, grey: Array, opacity: Array | None) -> None:
    """Refuse transparency, unless it says the same as the colours, or nothing."""
    if opacity is None:
        return
    opaque = opacity == (np.iinfo(opacity.dtype).max if opacity.dtype.kind == "u" else 1)
    if not opaque.all() and (opaque != (grey > 0)).any():
        raise InputError(
            f"{path} is partly transparent. Is the picture in its colours or in its alpha "
            "channel? Save that one channel alone."
        )
