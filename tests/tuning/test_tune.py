import json

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage import data
from skimage.metrics import peak_signal_noise_ratio as psnr
from skimage.metrics import structural_similarity as ssim
from skimage.restoration import denoise_tv_chambolle

import raydenoise as rd
from tests.studies import picture, untimed, with_noise

CLEAN = picture(side=64)
NOISY = with_noise(CLEAN)
COLOUR = data.astronaut()[60:108, 180:228]


def tune(noisy=NOISY, clean=CLEAN, **options):
    return rd.tune(noisy, clean=clean, **{"denoiser": "nlm", "space": "paper"} | options)


def test_the_winner_is_what_nlm_gives_and_is_scored_as_the_user_receives_it():
    best = tune(objective="psnr_ssim", optimizer="roa", budget=30)
    np.testing.assert_array_equal(best.denoised, rd.nlm(NOISY, **best.params))
    assert best.denoised.dtype == np.uint8
    blend = 0.9 * psnr(CLEAN, best.denoised) + 10 * ssim(CLEAN, best.denoised)
    assert best.loss == best.trials["loss"].min() == pytest.approx(-blend, abs=1e-3)
    assert best.gain == pytest.approx(psnr(CLEAN, best.denoised) - psnr(CLEAN, NOISY), abs=1e-3)
    assert best.trials["evaluation"].tolist() == list(range(30))


def test_colour_competes_jointly_and_separately_on_any_axis():
    clean = np.moveaxis(COLOUR, -1, 0)
    noisy = with_noise(clean)
    best = tune(noisy, clean, space=None, channel_axis=0)
    assert {json.loads(p)["separate_channels"] for p in best.trials["params"]} == {False, True}
    np.testing.assert_array_equal(best.denoised, rd.nlm(noisy, **best.params, channel_axis=0))


def test_results_depend_on_the_seed_and_not_on_the_threads():
    one, two, other = (
        tune(optimizer="roa", budget=25, **options).trials
        for options in ({"workers": 1}, {"workers": 2}, {"seed": 1})
    )
    pd.testing.assert_frame_equal(untimed(one), untimed(two))
    assert set(one["params"]).isdisjoint(other["params"][:10])


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e6, 0), (3, -1e5)])
def test_scaling_the_image_scales_the_result(scale, offset):
    plain = tune(NOISY / 1.0, CLEAN / 1.0)
    scaled = tune(NOISY / 1.0 * scale + offset, CLEAN / 1.0 * scale + offset)
    assert scaled.params["h"] == pytest.approx(plain.params["h"] * scale, rel=1e-3)
    np.testing.assert_allclose((scaled.denoised - offset) / scale, plain.denoised, atol=0.05)


def test_the_data_range_is_the_references_unless_given():
    pair = (NOISY.astype(np.uint16) * 16, CLEAN.astype(np.uint16) * 16)
    assert set(tune(*pair, budget=3).trials["data_range"]) == {np.ptp(pair[1])}
    assert set(tune(*pair, budget=3, data_range=4095).trials["data_range"]) == {4095}


def test_a_list_gets_one_setting_that_apply_repeats():
    clean = [CLEAN, picture(2, side=48)]
    noisy = [with_noise(image, seed=1) for image in clean]
    best = tune(noisy, clean, optimizer="random", budget=12)
    assert (
        best.trials.groupby("evaluation")["params"]
        .agg(["size", "nunique"])
        .eq([2, 1])
        .all(axis=None)
    )
    assert best.loss == pytest.approx(best.trials.groupby("evaluation")["loss"].mean().min())
    np.testing.assert_array_equal(best.denoised[1], best.apply(noisy[1]))
    np.testing.assert_array_equal(best.denoised[1], rd.nlm(noisy[1], **best.params))


def test_the_default_space_holds_the_optimum_for_correlated_noise():
    clean = ndimage.zoom(CLEAN / 1.0, 3, order=1)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=clean.shape), 1.2)
    noisy = clean + 6 * noise / noise.std()
    paper, default = tune(noisy, clean), tune(noisy, clean, space=None)
    assert "h" in paper.at_bound
    assert "h" not in default.at_bound
    assert default.gain > paper.gain + 1


def test_a_function_sees_its_image_in_its_own_units():
    noisy = with_noise(COLOUR)
    space = {"weight": rd.Float(1, 100, log=True)}
    best = tune(noisy, COLOUR, denoiser=denoise_tv_chambolle, space=space, channel_axis=-1)
    direct = denoise_tv_chambolle(noisy.astype(np.float32), **best.params, channel_axis=-1)
    np.testing.assert_array_equal(best.denoised, direct.round().clip(0, 255))
    assert best.gain > 4


def test_a_candidate_that_raises_is_recorded_and_the_search_goes_on():
    def blur(image, width):
        if width > 2:
            raise RuntimeError("too wide")
        return ndimage.gaussian_filter(image, width)

    best = tune(denoiser=blur, space={"width": rd.Float(0.1, 4)}, optimizer="random", budget=20)
    failed = best.trials[best.trials["status"] == "failed"]
    assert 0 < len(failed) < len(best.trials) == 20
    assert failed["error"].str.fullmatch(r"RuntimeError: too wide \(test_tune.py, line \d+\)").all()
    assert failed["loss"].isna().all()


def test_a_function_as_the_objective():
    best = tune(objective=lambda denoised, clean: np.abs(denoised - clean).mean(), budget=20)
    assert best.loss == pytest.approx(np.abs(best.denoised - CLEAN.astype(float)).mean())


def test_blind_tuning_never_sees_the_reference():
    with_reference = tune(objective="blind", optimizer="roa", budget=20)
    without = tune(clean=None, optimizer="roa", budget=20)
    assert with_reference.trials["loss"].tolist() == without.trials["loss"].tolist()
    assert with_reference.trials["psnr"].notna().all()
    assert without.trials["psnr"].isna().all()


@pytest.mark.parametrize("optimizer", ["sweep", "roa", "gwo"])
def test_tuned_gsr_is_never_below_its_default(optimizer):
    best = tune(denoiser="gsr", space=None, optimizer=optimizer, budget=6, noise=20)
    assert psnr(CLEAN, best.denoised) >= psnr(CLEAN, rd.gsr(NOISY, sigma=20))
    np.testing.assert_array_equal(best.denoised, rd.gsr(NOISY, **best.params))


def test_out_stores_the_search_and_refuses_another_image(tmp_path):
    options = {"optimizer": "roa", "budget": 20}
    stored, again = tune(**options, out=tmp_path), tune(**options, out=tmp_path)
    pd.testing.assert_frame_equal(untimed(stored.trials), untimed(tune(**options).trials))
    pd.testing.assert_frame_equal(again.trials, stored.trials)
    pd.testing.assert_frame_equal(rd.load(tmp_path).trials, stored.trials)
    with pytest.raises(ValueError, match="pixels of image 0"):
        tune(with_noise(CLEAN, seed=5), **options, out=tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clean": CLEAN[1:]}, r"shape \(64, 64\), but clean has \(63, 64\)"),
        ({"noisy": NOISY / 255}, "different units"),
        ({"noisy": COLOUR, "clean": COLOUR}, "channel_axis"),
        ({"noisy": [NOISY]}, "both be lists"),
        ({"noisy": [NOISY], "clean": [CLEAN, CLEAN]}, "1 noisy images, but 2"),
        ({"optimizer": "rao"}, "did you mean 'roa'"),
        ({"optimizer": {"name": "roa", "levi": False}}, "did you mean 'levy'"),
        ({"denoiser": "bm3d"}, "unknown denoiser"),
        ({"space": "papr"}, "did you mean 'paper'"),
        ({"space": {"h": rd.Float(-1, 1)}}, "h must be above 0"),
        ({"space": {"h": 3}}, "expected a range"),
        ({"denoiser": "auto", "space": {"h": rd.Float(1, 2)}}, "name it"),
        ({"denoiser": ndimage.median_filter, "space": None}, "needs a space"),
        ({"denoiser": ndimage.median_filter, "space": {"sise": rd.Int(1, 5)}}, "'size'"),
        ({"denoiser": lambda image, a: 1 / 0, "space": {"a": rd.Int(1, 5)}}, "ZeroDivisionError"),
        ({"clean": None, "objective": "psnr"}, "needs a clean image"),
        ({"budget": 0}, "budget"),
        ({"data_range": 0}, "data_range"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        tune(**options)


def scaled_blur(factor):
    def blur(image, width):
        return ndimage.gaussian_filter(image, factor * width)

    return blur


def test_a_stored_search_notices_another_value_in_a_closure(tmp_path):
    options = {"clean": picture(), "space": {"width": rd.Float(0.1, 2)}, "out": tmp_path}
    for _ in range(2):
        rd.tune(with_noise(picture()), denoiser=scaled_blur(1), **options)
    with pytest.raises(rd.InputError, match=r"factor: was \"1\", is now \"5\""):
        rd.tune(with_noise(picture()), denoiser=scaled_blur(5), **options)


def test_images_in_other_units_are_refused():
    noisy = with_noise(picture())
    best = rd.tune(noisy, denoiser="gaussian")
    assert (
        best.apply(noisy.astype(float)).round().astype(np.uint8).tolist() == best.denoised.tolist()
    )
    for call in (lambda: best.apply(noisy / 255), lambda: rd.tune([noisy, noisy / 255])):
        with pytest.raises(rd.InputError, match="different units"):
            call()


def test_a_function_that_casts_to_the_dtype_gets_values_that_fit_it():
    def casting(image, width):
        assert 0 <= image.min() <= image.max() <= 255
        return ndimage.gaussian_filter(image.astype(np.uint8), width)

    noisy = with_noise(picture(side=64), sigma=40)
    trials = rd.tune(noisy, denoiser=casting, space={"width": rd.Float(0.3, 3)}).trials
    assert noisy.min() == 0 and trials["status"].eq("ok").all()


def test_salt_and_pepper_go_by_default_and_count_toward_the_gain():
    clean, draws = picture(side=96), np.random.default_rng(0).random((96, 96))
    noisy = np.select([draws < 0.02, draws > 0.98], np.uint8([0, 255]), with_noise(clean, 3))
    for reference in (None, clean):
        best = rd.tune(noisy, clean=reference, budget=40)
        errors = [np.std(image - clean.astype(float)) for image in (noisy, best.denoised)]
        gain = 20 * np.log10(errors[0] / errors[1])
        assert gain > 12 and best.gain == pytest.approx(gain, abs=0.2 if reference is clean else 9)
    for options in ({"impulses": False}, {"denoiser": "nlm"}):
        kept = rd.tune(noisy, budget=40, **options).denoised
        assert np.std(kept - clean.astype(float)) > 2 * errors[1]
