import gzip
import io
import struct
import zlib

import cv2
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

from raydenoise.core.errors import InputError
from raydenoise.core.image import channels_first
from raydenoise.data.pixels import DiskArray
from raydenoise.data.read import is_image_name, read_for_study
from tests.data.rewriting import mirrored, opened, random_pixels

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def saved(save, *arguments, **options):
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def dicom(pixels, bits=12):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", bits)
    dataset.SeriesInstanceUID, dataset.ImageType = "1.2.3", ["ORIGINAL", "PRIMARY"]
    dataset.RescaleSlope, dataset.RescaleIntercept, dataset.PixelSpacing = 2, -1024, [0.5, 0.7]
    return dataset


def test_names_of_images():
    assert all(map(is_image_name, ["a.TIF", "b c.Jpeg", "d/é[1].ome.tiff", "e.NII.gz", "f.npy"]))
    others = [".DS_Store", "d/._a.tif", "Thumbs.db", "notes.txt", "png", "a.tar.gz"]
    assert not any(map(is_image_name, others))


@pytest.mark.parametrize("samples", [1, 3, 4])
def test_a_png_keeps_all_16_bits(samples):
    pixels = random_pixels((9, 11, samples), "uint16", 65535).squeeze()
    result = mirrored("a.PNG", cv2.imencode(".png", pixels)[1].tobytes())
    decoded = cv2.imdecode(np.frombuffer(result, np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(decoded, pixels[:, ::-1], strict=True)


@pytest.mark.parametrize("kind", ["png", "jpeg"])
def test_orientation_profile_and_dpi_are_carried_over(kind):
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", "slide 4")
    options = {"icc_profile": PROFILE, "dpi": (300, 150), "pnginfo": text, "comment": "slide 4"}
    image = Image.fromarray(random_pixels((9, 11, 3), "uint8"))
    content = saved(image.save, kind, exif=turned(), **options)
    result = Image.open(io.BytesIO(mirrored(f"a.{kind}", content)))
    assert result.format == "PNG"
    np.testing.assert_array_equal(result, np.asarray(Image.open(io.BytesIO(content)))[:, ::-1])
    assert result.getexif()[0x0112] == 6
    assert (result.info["icc_profile"], result.info["Comment"]) == (PROFILE, "slide 4")
    assert result.info["dpi"] == pytest.approx((300, 150), abs=0.02)


def test_an_animation_is_refused_rather_than_cut_to_one_frame():
    first, second = (Image.new("L", (8, 8), value) for value in (0, 9))
    with pytest.raises(InputError, match="animated"):
        opened("a.png", saved(first.save, "png", save_all=True, append_images=[second]))


@pytest.mark.parametrize("order", "CF")
def test_an_npy_keeps_its_order_and_byte_order(order):
    pixels = random_pixels((5, 6, 7), ">f4").copy(order)
    result = np.load(io.BytesIO(mirrored("a.npy", saved(np.save, pixels))))
    np.testing.assert_array_equal(result, pixels[..., ::-1], strict=True)
    np.testing.assert_array_equal(read_for_study("a.npy", saved(np.save, pixels))[0], pixels)


def test_an_npy_that_could_be_colour_needs_its_axes():
    content = saved(np.save, random_pixels((8, 9, 3), "uint8"))
    with pytest.raises(InputError, match="--axes"):
        opened("a.npy", content)
    assert opened("a.npy", content, "YXS").series[0].axes == "YXS"


@pytest.mark.parametrize(
    "array", [np.array([[{}, 1]] * 2), np.ones((4, 4), complex), np.ones(9), np.ones((0, 4))]
)
def test_an_npy_that_is_no_image_is_refused(array):
    with pytest.raises(InputError):
        opened("a.npy", saved(np.save, array))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
def test_a_nifti_keeps_its_affine_and_rescaling(kind, suffix, tmp_path):
    voxels, affine = random_pixels((5, 6, 7, 2), "int16"), np.diag([0.5, 2, 3, 1])
    image = kind(voxels, affine)
    image.header.set_slope_inter(2, -7)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    path = tmp_path / f"a{suffix}"
    image.to_filename(path)
    assert opened(path.name, path.read_bytes()).series[0].axes == "TZYX"
    path.write_bytes(mirrored(path.name, path.read_bytes()))
    result = nibabel.load(path)
    np.testing.assert_array_equal(result.get_fdata(), 2 * voxels[::-1] - 7)
    np.testing.assert_array_equal(result.affine, affine)
    assert result.get_data_dtype() == np.int16
    assert result.header.extensions[0].content == b"kept"


@pytest.mark.parametrize("compressed", [False, True])
def test_a_dicom_keeps_its_calibration_and_is_marked_as_derived(compressed):
    pixels = random_pixels((2, 8, 9), "int16")
    dataset = dicom(pixels)
    if compressed:
        dataset.compress(pydicom.uid.RLELossless)
    content = saved(dataset.save_as, enforce_file_format=True)
    assert opened("a.dcm", content).series[0].limits == (-2048, 2047)
    result = pydicom.dcmread(io.BytesIO(mirrored("a.dcm", content)))
    np.testing.assert_array_equal(result.pixel_array, pixels[..., ::-1], strict=True)
    assert (result.RescaleIntercept, result.PixelSpacing) == (-1024, [0.5, 0.7])
    assert result.ImageType == ["DERIVED", "PRIMARY"]
    assert result.SOPInstanceUID != dataset.SOPInstanceUID
    assert result.SeriesInstanceUID != dataset.SeriesInstanceUID


def test_a_dicom_keeps_its_padding_and_an_unchanged_slice_stays_in_the_series():
    pixels = random_pixels((8, 9), "int16")
    pixels[:2] = -2000
    dataset = dicom(pixels)
    dataset.add_new("PixelPaddingValue", "SS", -2000)
    content = saved(dataset.save_as, enforce_file_format=True)
    changed, unchanged = (
        pydicom.dcmread(io.BytesIO(saved(opened("a.dcm", content).write, [result])))
        for result in (pixels + 1, None)
    )
    np.testing.assert_array_equal(changed.pixel_array, pixels + (pixels != -2000))
    np.testing.assert_array_equal(unchanged.pixel_array, pixels)
    assert unchanged.SeriesInstanceUID == changed.SeriesInstanceUID


def samples_of_every_format():
    pixels = random_pixels((40, 50), "uint8")
    nifti = nibabel.Nifti1Image(pixels, np.eye(4)).to_bytes()
    return {
        "a.png": saved(Image.fromarray(pixels).save, "png"),
        "a.jpg": saved(Image.fromarray(pixels).save, "jpeg"),
        "a.tif": saved(tifffile.imwrite, pixels),
        "a.npy": saved(np.save, pixels),
        "a.nii": nifti,
        "a.nii.gz": gzip.compress(nifti),
        "a.dcm": saved(dicom(pixels, 8).save_as, enforce_file_format=True),
    }


@pytest.mark.parametrize("name", samples_of_every_format())
def test_a_damaged_file_is_named(name):
    content = samples_of_every_format()[name]
    assert read_for_study(name, content)[0].size == 2000
    for damaged in (b"", b"some notes", content[:20], content[: len(content) // 2], content[:-40]):
        with pytest.raises(InputError, match=f"^{name}: "):
            read_for_study(name, damaged)


def test_pillows_own_limit_on_pixels_neither_applies_nor_changes(monkeypatch):
    content = samples_of_every_format()["a.jpg"]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_for_study("a.jpg", content)[0].size > 1000
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_header_that_claims_too_much_is_refused():
    files = {name: bytearray(content) for name, content in samples_of_every_format().items()}
    struct.pack_into(">II", files["a.png"], 16, 60000, 60000)
    struct.pack_into(">I", files["a.png"], 29, zlib.crc32(files["a.png"][12:29]))
    struct.pack_into(">HH", files["a.jpg"], files["a.jpg"].index(b"\xff\xc0") + 5, 60000, 60000)
    files["a.npy"] = files["a.npy"].replace(b"(40, 50), }      ", b"(40000, 50000), }")
    struct.pack_into("<4h", files["a.nii"], 40, 3, 30000, 30000, 30000)
    files["a.nii.gz"] = gzip.compress(files["a.nii"])
    dataset = dicom(np.zeros((4, 4), np.uint16))
    dataset.Rows = dataset.Columns = 60000
    files["a.dcm"] = saved(dataset.save_as, enforce_file_format=True)
    del files["a.tif"]
    for name, content in files.items():
        with pytest.raises(InputError, match="header"):
            read_for_study(name, bytes(content))


@pytest.mark.parametrize(
    ("shape", "options", "view"),
    [
        ((8, 9), {}, (1, 1, 8, 9)),
        ((8, 9, 4), {"photometric": "rgb"}, (3, 1, 8, 9)),
        ((3, 8, 9), {"imagej": True, "metadata": {"axes": "ZYX"}}, (1, 3, 8, 9)),
        ((3, 8, 9), {"imagej": True, "metadata": {"axes": "CYX"}}, (3, 1, 8, 9)),
        ((5, 2, 8, 9), {"imagej": True, "metadata": {"axes": "ZCYX"}}, (2, 5, 8, 9)),
        ((5, 8, 3), {"photometric": "minisblack", "metadata": {"axes": "ZYX"}}, (1, 5, 8, 3)),
    ],
)
def test_a_study_takes_its_axes_from_the_file(shape, options, view):
    content = saved(tifffile.imwrite, random_pixels(shape, "uint8"), **options)
    assert channels_first(*read_for_study("a.tif", content)).shape == view


def test_a_study_refuses_a_time_series():
    options = {"imagej": True, "metadata": {"axes": "TYX"}}
    content = saved(tifffile.imwrite, random_pixels((5, 8, 9), "uint8"), **options)
    with pytest.raises(InputError, match="one image or volume"):
        read_for_study("a.tif", content)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.lists(st.sampled_from([1, 2, 5, 70]), min_size=1, max_size=3).map(tuple))
def test_an_array_on_disk_behaves_like_one_in_memory(data, shape):
    expected = random_pixels(shape, ">u2")
    stream = io.BytesIO(b"head" + expected.tobytes())
    array = DiskArray.within(stream, 4, shape, expected.dtype)
    starts = [data.draw(st.integers(0, size - 1)) for size in shape]
    region = tuple(slice(start, start + data.draw(st.integers(1, 80))) for start in starts)
    np.testing.assert_array_equal(array[region], expected[region])
    array[region] = expected[region] = expected[region] + 1
    assert stream.getvalue() == b"head" + expected.tobytes()
