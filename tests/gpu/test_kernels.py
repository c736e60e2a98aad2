import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import raydenoise as rd
from raydenoise.core.devices import DeviceError
from raydenoise.core.image import Image, channels_first
from raydenoise.core.noise import NoiseModel
from raydenoise.tuning import catalog
from raydenoise.tuning.samples import make_sample
from tests.api.test_nlm import by_definition, scene

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize(
    ("shape", "patch_size", "patch_distance", "sigma"),
    [
        ((1, 11, 62), 7, 2, 15),
        ((1, 5, 9), 4, 2, 0),
        ((1, 3, 4), 5, 4, 0),
        ((1, 1, 1), 5, 1, 0),
        ((1, 9, 9), 5, 0, 0),
        ((1, 8, 36), 31, 1, 0),
        ((3, 6, 7), 1, 2, 10),
        ((6, 6, 7), 2, 1, 0),
        ((1, 3, 4, 5), 2, 1, 10),
    ],
)
def test_matches_the_definition(shape, patch_size, patch_distance, sigma):
    image = scene(*shape)
    setting = {"h": 14, "patch_size": patch_size, "patch_distance": patch_distance, "sigma": sigma}
    result = rd.nlm(image, **setting, channel_axis=0, device="cuda")
    np.testing.assert_allclose(result, by_definition(image, **setting), rtol=0, atol=14e-3)


def test_hot_pixels_and_bright_areas_keep_their_precision():
    image = np.random.default_rng(0).normal(100, 2, (1, 16, 20)).astype(np.float32)
    image[:, 9:] += 65400
    image[0, 2, 3], image[0, 13, 15] = 65535, 0
    result = rd.nlm(image[0], h=2, patch_distance=2, device="cuda")
    np.testing.assert_allclose(result, by_definition(image, 2, 5, 2)[0], rtol=0, atol=0.01)


@pytest.mark.filterwarnings("ignore:overflow")
def test_extreme_strengths_keep_the_image_or_average_it():
    image = scene(5, 6).astype(np.float32)
    common = {"patch_distance": 1, "device": "cuda"}
    np.testing.assert_array_equal(rd.nlm(image, h=1e-300, **common), image)
    averaged = by_definition(image[None], 1e9, 5, 1)[0]
    for setting in ({"h": 1e300}, {"h": 1e-300, "sigma": 1e300}):
        np.testing.assert_allclose(rd.nlm(image, **setting, **common), averaged, atol=1e-3)


def test_a_result_is_the_same_bit_for_bit_in_a_batch():
    from raydenoise.denoisers._nlm_gpu import NonLocalMeansOnGpu

    array = scene(3, 5, 6).astype(np.float32)
    image = Image.of(channels_first(array, 0))
    image.planes.setflags(write=False)
    batch = [{"h": 12, "patch_size": 1, "patch_distance": d} for d in (2, 0, 1, 1)]
    batch += [{"h": 30, "patch_size": 1, "patch_distance": 1, "sigma": 9}]
    batch += [{"h": 12, "patch_distance": 1, "separate_channels": True}]
    results = list(NonLocalMeansOnGpu().denoise(image, NoiseModel.white(1), batch))
    assert [index for index, _ in results] == list(range(len(batch)))
    for (_, planes), params in zip(results, batch, strict=True):
        result = image.units.to_dtype(planes)[:, 0]
        np.testing.assert_array_equal(
            result, rd.nlm(array, **params, channel_axis=0, device="cuda")
        )
        np.testing.assert_allclose(result, rd.nlm(array, **params, channel_axis=0), atol=0.01)


@pytest.mark.parametrize(
    ("shape", "patch_size", "room"), [((19, 21), 5, 900), ((10, 2, 2), 2, 24 * 24 * 18)]
)
def test_an_image_too_large_for_the_card_is_tiled(monkeypatch, shape, patch_size, room):
    from raydenoise.kernels.cuda import runtime

    image = scene(*shape).astype(np.float32)
    setting = {"h": 14, "patch_size": patch_size, "patch_distance": 1, "device": "cuda"}
    whole = rd.nlm(image, **setting)
    sizes, upload = [], runtime.upload
    monkeypatch.setattr(runtime, "upload", lambda part: sizes.append(part.size) or upload(part))
    monkeypatch.setattr(runtime, "floats_per_lot", lambda: room)
    np.testing.assert_array_equal(rd.nlm(image, **setting), whole)
    assert room / 2 < max(sizes) <= room
    monkeypatch.setattr(runtime, "floats_per_lot", lambda: 10)
    with pytest.raises(DeviceError, match="too little memory"):
        rd.nlm(image, **setting)


def stack_of(results):
    from raydenoise.kernels.cuda import runtime, stack

    return stack.Stack(runtime.upload(np.array(results)), len(results), results[0].shape)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 25, 45), "u1"), ((2, 9, 10), "i1"), ((1, 7, 8, 9), "f4")]
)
def test_psnr_and_ssim_are_scikit_images(shape, dtype):
    clean = (scene(*shape) - 120 * (dtype == "i1")).clip(-128, 255).astype(dtype)
    view = channels_first(clean, 0)
    sample = make_sample("", view, view, 255.0, 0)
    # Halves test the rounding of ties, and the large errors test the clipping.
    errors = np.random.default_rng(1).normal(0, 60, view.shape).round() / 2
    results = [sample.noisy.units.to_working(view + errors * k) for k in (3, 0.25)]
    scorer = catalog.objective("psnr_ssim").bind(sample, NoiseModel.white(1))
    scores = scorer.score_stack(stack_of(results), [])
    for planes, score in zip(results, scores, strict=True):
        pair = clean, sample.noisy.units.to_dtype(planes).reshape(shape)
        assert score.psnr == pytest.approx(peak_signal_noise_ratio(*pair, data_range=255), abs=1e-4)
        ssim = structural_similarity(*pair, data_range=255, channel_axis=0)
        assert score.ssim == pytest.approx(ssim, abs=1e-5)
    assert scorer.score_stack(stack_of(results[1:]), []) == scores[1:]


@pytest.mark.parametrize("objective", ["psnr_ssim", "blind"])
def test_gaps_are_left_out_as_on_the_cpu(objective):
    clean = scene(20, 24).astype(np.float32)
    noisy = clean + np.random.default_rng(1).normal(0, 20, clean.shape).astype(np.float32)
    noisy[3, 4] = clean[15, 15] = np.nan
    sample = make_sample("", *(channels_first(one, None) for one in (noisy, clean)), 255.0, 0)
    scorer = catalog.objective(objective).bind(sample, NoiseModel.white(20))
    assert bool(scorer.probes) == (objective == "blind")
    blurred = [
        (image.planes + np.roll(image.planes, 1, 3)) / 2 for image in (sample.noisy, *scorer.probes)
    ]
    denoised, *probed = (stack_of([planes]) for planes in blurred)
    (score,) = scorer.score_stack(denoised, probed)
    assert score == pytest.approx(scorer.score(blurred[0], blurred[1:]), abs=1e-4)
