"""What happens to the pixels: each test is a kind of fault that other tools have."""

import functools
import tracemalloc

import numpy as np
import pytest
import tifffile

import raydenoise
from raydenoise.batch import one_file, tiles
from raydenoise.batch.parts import frames_by_kind
from raydenoise.core.backend import LocalMapper
from raydenoise.core.noise import NoiseModel
from raydenoise.data.formats._file import Series
from raydenoise.data.pixels import Scratch
from raydenoise.tuning.setting import Setting
from tests.batch.scenes import clean_scene, error, noisy, run, through_a_tiff

CLEAN = clean_scene()
NOISY = noisy(CLEAN)


def imagej(axes):
    return {"imagej": True, "metadata": {"axes": axes}}


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("uint16", 16, 0),
        ("int16", 16, -3000),
        ("int32", 100, 2e9),
        ("float32", 1e-6, 0),
        ("float32", 1e4, 0),
        ("float64", 1e-3, 1e6),
    ],
)
def test_the_result_is_the_same_at_any_scale_and_offset(tmp_path, dtype, scale, offset):
    whole = np.rint(NOISY)
    expected, _ = through_a_tiff(tmp_path / "plain", whole)
    result, (found,) = through_a_tiff(tmp_path / "scaled", (whole * scale + offset).astype(dtype))
    # Rounding to integers can tip the choice between two settings that are equally good.
    tolerance = 0.02 if "float" in dtype else 1
    assert error((result.astype(float) - offset) / scale, expected) < tolerance
    assert error(expected, CLEAN) < 4
    assert found.noise == pytest.approx(10 * scale, rel=0.15)


@pytest.mark.parametrize("function", ["nlm", "gsr", "tune", "estimate_noise"])
def test_options_cannot_be_passed_by_position(function):
    with pytest.raises(TypeError, match="positional"):
        getattr(raydenoise, function)(NOISY, 10)


def test_integers_are_rounded_without_bias(tmp_path):
    pixels = np.rint(noisy(CLEAN, 3)).astype(np.uint8)
    result, _ = through_a_tiff(tmp_path, pixels)
    assert abs(result.mean() - pixels.mean()) < 0.1
    assert error(result, CLEAN) < 1.5


@pytest.mark.parametrize("denoiser", ["nlm", "gsr", "gaussian"])
def test_missing_values_stay_where_they_are_and_harm_nothing(tmp_path, denoiser):
    pixels = NOISY.astype(np.float32)
    pixels[5, 5], pixels[30, 40], pixels[50:, :9] = np.inf, -np.inf, np.nan
    result, _ = through_a_tiff(tmp_path, pixels, denoiser)
    finite = np.isfinite(pixels)
    np.testing.assert_array_equal(result[~finite], pixels[~finite])
    assert error(result[finite], CLEAN[finite]) < 7.5


@pytest.mark.parametrize("level", [0, 255])
def test_a_large_masked_or_saturated_area_does_not_hide_the_noise(tmp_path, level):
    pixels = np.full((64, 320), level, np.uint8)
    pixels[:, :80] = np.rint(NOISY)
    result, (found,) = through_a_tiff(tmp_path, pixels)
    assert found.noise == pytest.approx(10, rel=0.2)
    assert error(result[:, :80], CLEAN) < 5


def test_blank_frames_do_not_hide_the_others(tmp_path):
    pixels = np.zeros((40, *CLEAN.shape), np.float32)
    pixels[7] = NOISY
    result, _ = through_a_tiff(tmp_path, pixels, **imagej("TYX"))
    assert error(result[7], CLEAN) < 4
    assert np.abs(np.delete(result, 7, axis=0)).max() < 1e-3


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (np.full((64, 80), 7, np.uint16), "constant"),
        (np.full((64, 80), np.nan, np.float32), "constant"),
        (NOISY > 120, "two values"),
        ((NOISY > 120).astype(np.uint8) * 255, "two values"),
        (CLEAN.astype(np.float32), "no noise"),
        (NOISY[:3, :3], "too small"),
    ],
)
def test_an_image_without_noise_is_returned_as_it_is_with_the_reason(tmp_path, pixels, reason):
    _, (found,) = through_a_tiff(tmp_path, pixels, "auto")
    assert (tmp_path / "out/a.tif").read_bytes() == (tmp_path / "a.tif").read_bytes()
    assert reason in found.choice


@pytest.mark.parametrize("shape", [(64, 80, 1), (1, 300), (300, 1), (2, 40), (1, 64, 80), (9, 9)])
def test_an_odd_shape_comes_back(tmp_path, shape):
    np.save(tmp_path / "a.npy", noisy(np.full(shape, 100.0)))
    assert run(tmp_path / "a.npy", tmp_path / "out", denoiser="auto")["a.npy"].error is None
    result = np.load(tmp_path / "out/a.npy")
    assert result.shape == shape
    assert error(result, 100) <= error(np.load(tmp_path / "a.npy"), 100)


def test_alpha_is_untouched_and_does_not_count(tmp_path):
    colour = noisy(np.stack([CLEAN, CLEAN[::-1], 250 - CLEAN], -1)).clip(0, 255).astype(np.uint8)
    alpha = np.random.default_rng(1).integers(0, 256, CLEAN.shape, np.uint8)
    result, _ = through_a_tiff(tmp_path / "with", np.dstack([colour, alpha]), photometric="rgb")
    expected, _ = through_a_tiff(tmp_path / "without", colour, photometric="rgb")
    np.testing.assert_array_equal(result, np.dstack([expected, alpha]))


def test_grey_saved_as_colour_is_denoised_like_grey(tmp_path):
    grey = np.rint(NOISY).astype(np.uint8)
    expected, _ = through_a_tiff(tmp_path / "grey", grey)
    result, _ = through_a_tiff(tmp_path / "colour", np.dstack([grey] * 3), photometric="rgb")
    assert not np.ptp(result, axis=-1).any()
    assert error(result[..., 0], CLEAN) < 1.1 * error(expected, CLEAN)


def test_each_fluorescence_channel_has_its_own_noise_and_setting(tmp_path):
    clean = np.stack([200 * CLEAN, CLEAN[::-1] / 5, 0 * CLEAN])
    pixels = np.stack([noisy(clean[0], 1000), noisy(clean[1], 2, 1), clean[2]]).astype(np.float32)
    result, found = through_a_tiff(tmp_path, pixels, **imagej("CYX"))
    assert [one.noise for one in found[:2]] == pytest.approx([1000, 2], rel=0.3)
    assert error(result[0], clean[0]) < 400
    assert error(result[1], clean[1]) < 0.8
    assert "constant" in found[2].choice


def test_time_points_share_a_setting_and_never_mix(tmp_path):
    pixels = np.stack([NOISY, noisy(CLEAN, seed=1), NOISY, NOISY[::-1]]).astype(np.float32)
    result, (found,) = through_a_tiff(tmp_path, pixels, **imagej("TYX"))
    np.testing.assert_array_equal(result[0], result[2])
    assert not found.entry["in_3d"]


def test_depth_is_used_where_it_helps(tmp_path):
    texture = np.random.default_rng(2).normal(120, 12, (48, 48))
    clean = np.broadcast_to(clean_scene(48, 48) + texture, (12, 48, 48))
    pixels = noisy(clean, 20).astype(np.float32)
    solid, (found,) = through_a_tiff(tmp_path / "depth", pixels, **imagej("ZYX"))
    planar, _ = through_a_tiff(tmp_path / "time", pixels, **imagej("TYX"))
    assert found.entry["in_3d"]
    assert error(solid, clean) < error(planar, clean)


def test_depth_is_not_used_where_slices_are_unrelated(tmp_path):
    clean = np.stack([np.roll(CLEAN, 17 * z, (0, 1)) + 90 * (z % 3) for z in range(8)])
    _, (found,) = through_a_tiff(tmp_path, noisy(clean).astype(np.float32), **imagej("ZYX"))
    assert not found.entry["in_3d"]


@pytest.mark.parametrize(
    ("denoiser", "shape", "options", "tolerance"),
    [
        ("nlm", (150, 170, 3), {"photometric": "rgb"}, 0.01),
        ("gaussian", (150, 170, 2), {"planarconfig": "contig", "compression": "zlib"}, 0.01),
        ("nlm", (90, 16, 96), imagej("ZYX"), 0.01),
        ("gsr", (64, 400), {"compression": "zlib", "tile": (32, 32)}, 0.5),
    ],
)
def test_tiles_streamed_from_disk_equal_the_whole(
    tmp_path, monkeypatch, denoiser, shape, options, tolerance
):
    grid = np.indices(shape, sparse=True)
    pixels = noisy(100 + 50.0 * (sum(grid) // 23 % 2)).astype(np.float32)
    whole, _ = through_a_tiff(tmp_path / "whole", pixels, denoiser, **options)
    monkeypatch.setattr(tiles, "VALUES_PER_TILE", 1000)
    monkeypatch.setattr(one_file, "Scratch", functools.partial(Scratch, budget=0))
    tiled, _ = through_a_tiff(tmp_path / "tiled", pixels, denoiser, **options)
    assert error(whole, pixels) > 5
    assert error(tiled, whole) < tolerance


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (3, 1, 700, 333), (1, 90, 100, 110), (2, 1, 1, 9999)]
)
@pytest.mark.parametrize("reach", [0, 5, 17])
def test_tiles_cover_every_pixel_once_with_their_margins(shape, reach):
    counts = np.zeros(shape, int)
    positions = np.arange(counts.size).reshape(shape)
    for tile in tiles.cover(shape, reach, 5000):
        counts[tile.written] += 1
        np.testing.assert_array_equal(positions[tile.read][tile.kept], positions[tile.written])
        for read, written in zip(tile.read[1:], tile.written[1:], strict=True):
            assert read.start <= max(written.start - reach, 0)
            assert read.stop >= written.stop + reach
    assert (counts == 1).all()


def test_a_stabilised_volume_goes_in_small_tiles_without_seams(monkeypatch):
    clean = np.broadcast_to(clean_scene(160, 160), (6, 160, 160))
    pixels = np.random.default_rng(0).poisson(clean).astype(np.float32)
    noise = NoiseModel.of(10, 10, [[[50, 200], [7, 14]]])
    setting = Setting(
        "nlm", {"h": 10, "patch_size": 3, "patch_distance": 2, "stabilise": True}, noise
    )
    ((frame,),) = frames_by_kind([Series(pixels, "ZYX")]).values()
    monkeypatch.setattr(tiles, "VALUES_PER_TILE", 70_000)
    tiled = np.empty_like(pixels)
    assert max(tiles.apply_setting(setting, [frame.view], tiled, None, LocalMapper())) <= 70_000
    assert np.abs(tiled - setting.apply(pixels)).max() < 0.05 * noise.sigma


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_memory_does_not_grow_with_the_stack(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(one_file, "Scratch", functools.partial(Scratch, budget=2**20))
    plane = noisy(clean_scene(256, 256))
    peaks = []
    for frames in (40, 160):
        path = tmp_path / f"{frames}.tif"
        tifffile.imwrite(path, np.stack([plane] * frames), compression=compression)
        tracemalloc.start()
        assert run(path, tmp_path / "out")[path.name].error is None
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 120 * plane.nbytes / 10
