import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image as Picture
from skimage import data

import raydenoise as rd
from raydenoise.core.contracts import Situation
from raydenoise.core.image import Image, channels_first
from raydenoise.denoisers._gsr import iterations
from raydenoise.denoisers._gsr.channels import Channels
from raydenoise.denoisers._gsr.penalties import PENALTIES, fitted
from raydenoise.denoisers._gsr.schedule import schedule
from raydenoise.denoisers._gsr.setting import GsrSetting
from raydenoise.denoisers.gsr import GroupSparseResidual
from tests.gsr import oracle

GREY = data.camera()[90:218, 190:318]
COLOUR = data.astronaut()[60:156, 170:266]


def with_noise(clean, sigma):
    return (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).astype(np.float32)


def rms(a, b):
    return np.sqrt(np.mean((np.asarray(a, float) - b) ** 2))


def psnr(a, b):
    return 20 * np.log10(255 / rms(a, b))


def plain(noisy, sigma, **params):
    contrast = Channels.of(noisy[None].astype(np.float32), sigma).contrast
    return oracle.denoise(noisy, sigma, schedule(GsrSetting(**params), sigma / contrast))


@pytest.mark.parametrize("penalty", PENALTIES)
def test_agrees_with_plain_arrays(penalty):
    clean = GREY[30:78, 30:82]
    noisy = with_noise(clean, 25)
    ours, exact = rd.gsr(noisy, sigma=25, penalty=penalty), plain(noisy, 25, penalty=penalty)
    assert rms(ours, exact) < 0.2 * rms(exact, clean)
    assert psnr(ours, clean) == pytest.approx(psnr(exact, clean), abs=0.1)


def test_one_iteration_over_several_tiles_agrees_with_plain_arrays():
    noisy = with_noise(GREY, 25)
    params = {"preset": "best", "iterations": 1, "search_radius": 9}
    assert rms(rd.gsr(noisy, sigma=25, **params), plain(noisy, 25, **params)) < 0.7


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_polynomial_follows_the_penalty(penalty):
    iteration = schedule(GsrSetting(penalty=penalty), 0.5)[-1]
    pole, coefficients = fitted(iteration.shrinkage, iteration.degree)
    v = np.geomspace(1e-3, 1e6, 500)
    gains = 1 - np.polyval(coefficients[::-1], (pole - v) / (pole + v))
    errors = gains - [oracle.gain(variance, iteration.shrinkage) for variance in v]
    assert np.abs(errors).max() < 0.2
    assert np.abs(errors[v > 5]).max() < 0.025
    assert np.abs(errors * np.sqrt(v)).max() < 0.3


def test_presets_improve_in_order():
    noisy = with_noise(GREY, 30)
    presets = ["draft", "fast", "default"]
    scores = [psnr(rd.gsr(noisy, sigma=30, preset=preset), GREY) for preset in presets]
    assert psnr(noisy, GREY) + 8 < scores[0] < scores[1] < scores[2]


def test_channels_do_better_together():
    noisy = with_noise(COLOUR, 25)
    apart = rd.gsr(noisy, sigma=25, channel_axis=-1, separate_channels=True)
    np.testing.assert_array_equal(apart[..., 1], rd.gsr(noisy[..., 1], sigma=25))
    assert psnr(rd.gsr(noisy, sigma=25, channel_axis=-1), COLOUR) > psnr(apart, COLOUR) + 1.5


def test_the_first_component_follows_fine_detail_not_broad_colour():
    texture = data.grass()[:96, :96].astype(np.float32)
    stripes = np.arange(96) // 8 % 2 * np.float32(60)
    plane = with_noise(np.stack([texture + stripes, texture, texture - stripes]), 15)
    assert abs(Channels.of(plane, 15).basis[0].sum()) / 3**0.5 > 0.99


def test_unrelated_channels_all_guide_the_matching():
    plane = with_noise(np.stack([GREY, GREY.T[::-1]]), 15)
    assert Channels.of(plane, 15).matched == 2


def test_a_volume_goes_plane_by_plane():
    volume = with_noise(np.stack([GREY[:50, :50], GREY[50:100, :50]]), 20)
    np.testing.assert_array_equal(rd.gsr(volume, sigma=20)[1], rd.gsr(volume[1], sigma=20))


def test_threads_change_nothing():
    noisy = with_noise(data.astronaut()[:230, :250], 20)
    one, *more = (rd.gsr(noisy, sigma=20, channel_axis=-1, workers=n) for n in (1, 2, 5))
    for result in more:
        np.testing.assert_array_equal(result, one)


@pytest.mark.parametrize("params", [{}, {"stride": 16, "search_radius": 2}])
def test_bands_change_nothing(monkeypatch, params):
    noisy = with_noise(data.camera()[:, :130], 20)
    whole = rd.gsr(noisy, sigma=20, iterations=2, **params)
    monkeypatch.setattr(iterations, "_VALUES_IN_FLIGHT", 1)
    np.testing.assert_array_equal(rd.gsr(noisy, sigma=20, iterations=2, **params), whole)


def test_a_very_wide_image_is_denoised_on_its_side():
    noisy = with_noise(np.tile(GREY[:9], 70), 20)
    upright = rd.gsr(noisy.T, sigma=20, preset="draft")
    assert rms(rd.gsr(noisy, sigma=20, preset="draft"), upright.T) < 0.1


@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), (1e-20, 0), (1e20, 0), (257, -1e12)])
def test_units_do_not_matter(scale, offset):
    noisy = with_noise(GREY, 20).astype(np.float64)
    scaled = rd.gsr(noisy * scale + offset, sigma=20 * scale)
    assert rms((scaled - offset) / scale, rd.gsr(noisy, sigma=20)) < 0.2


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float64])
def test_the_dtype_comes_back(dtype):
    noisy = np.clip(with_noise(GREY, 20), 0, 255).round()
    result = rd.gsr(noisy.astype(dtype), sigma=20, preset="fast")
    assert result.dtype == dtype
    exact = rd.gsr(noisy, sigma=20, preset="fast")
    assert np.abs(np.clip(result, 0, 255) - np.clip(exact, 0, 255)).max() <= 0.5


def test_gaps_stay_and_do_not_spread():
    noisy = with_noise(GREY, 20)
    noisy[40:44, 50:60], noisy[0, 0] = np.nan, np.inf
    result, valid = rd.gsr(noisy, sigma=20), np.isfinite(noisy)
    np.testing.assert_array_equal(result[~valid], noisy[~valid])
    assert rms(result[valid], GREY[valid]) < 9


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (2, 3), (70, 90)])
def test_a_flat_image_stays_flat(shape):
    flat = np.full(shape, 255, np.uint8)
    np.testing.assert_array_equal(rd.gsr(flat, sigma=10), flat)


@pytest.mark.parametrize("sigma", [1e-3, 0.1, 1, 10])
def test_a_clean_two_level_image_gets_no_blotch(sigma):
    two_level = (GREY > 100) * np.float32(255)
    assert np.abs(rd.gsr(two_level, sigma=sigma) - two_level).max() < sigma


def test_a_quantised_image_agrees_with_plain_arrays():
    file = io.BytesIO()
    Picture.fromarray(GREY[:56, :56]).save(file, "jpeg", quality=5)
    blocky = np.asarray(Picture.open(file), np.float32)
    assert np.abs(rd.gsr(blocky, sigma=10) - plain(blocky, 10)).max() < 5


def test_a_blank_surround_does_not_blur_the_rest():
    noisy = with_noise(GREY, 25)
    framed = rd.gsr(np.pad(noisy, 60), sigma=25)[60:-60, 60:-60]
    inner = np.s_[8:-8, 8:-8]
    alone = psnr(rd.gsr(noisy, sigma=25)[inner], GREY[inner])
    assert psnr(framed[inner], GREY[inner]) > alone - 0.15


def test_feedback_can_fade_to_nothing():
    noisy = with_noise(GREY, 25)
    none, little = (rd.gsr(noisy, sigma=25, feedback_factor=factor) for factor in (0, 1e-4))
    assert psnr(none, GREY) == pytest.approx(psnr(little, GREY), abs=0.05)


def test_one_row_is_denoised():
    clean = data.camera()[150:151]
    assert rms(rd.gsr(with_noise(clean, 20), sigma=20), clean) < 12


def test_memory_is_two_copies_and_a_fixed_amount(monkeypatch):
    monkeypatch.setattr(iterations, "_VALUES_IN_FLIGHT", 2**16)
    image = np.tile(data.camera(), (16, 1))
    rd.gsr(GREY, sigma=10, preset="draft")
    tracemalloc.start()
    rd.gsr(image, sigma=10, preset="draft", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.size * (1 + 2 * 4) + 8e6


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("sigma", value) for value in (0, -1, np.nan, np.inf, None, "3")),
        ("penalty", "l2"),
        ("preset", "slow"),
        ("device", "cuda"),
        ("workers", 0),
        ("patch_offset", 0.5),
        ("group_factor", 100),
        ("iterations", 0),
        ("separate_channels", "yes"),
        ("strid", 3),
    ],
)
def test_bad_parameters_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        rd.gsr(GREY, **{"sigma": 10, name: value})


@pytest.mark.parametrize("blind", [False, True])
def test_the_space_starts_at_the_untuned_denoiser(blind):
    denoiser, noise = GroupSparseResidual(), rd.NoiseModel.white(17.3)
    noisy = with_noise(COLOUR[:48, :48], 17.3)
    (space,) = denoiser.spaces(Situation(3, False, noise, blind))["default"]
    corners = np.array([[0.0], [1.0]]).repeat(space.dimension, axis=1)
    batch = [*space.decode(np.vstack([space.start_point(), corners]), {"noise": 17.3}), {}]
    source = channels_first(noisy, -1)
    image = Image.of(source)
    results = [
        np.moveaxis(image.deliver(planes, source)[:, 0], 0, -1).copy()
        for _, planes in denoiser.denoise(image, noise, batch)
    ]
    for params, result in zip(batch[:3], results, strict=False):
        np.testing.assert_array_equal(result, rd.gsr(noisy, channel_axis=-1, **params))
    untuned = rd.gsr(noisy, sigma=17.3, channel_axis=-1)
    np.testing.assert_array_equal(results[0], untuned)
    np.testing.assert_array_equal(results[3], untuned)
