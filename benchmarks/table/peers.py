"""What users run today, each with its own default threads.

A slow peer is timed on a corner of the image, or for a part of its trials, and scaled up.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

PATCH, DISTANCE = 5, 6
_TRIALS, _TRIALS_TIMED = 100, 20
_DISTANCES = [3, 4, 5, 6, 7, 8, 9, 11, 13, 15]


class Peer(NamedTuple):
    name: str
    call: Callable
    scale: float = 1.0
    imports: str = ""
    """What a script that used it would start with."""


def _opencv_nlm(noisy, h, size=PATCH, distance=DISTANCE):
    import cv2

    norm = cv2.NORM_L2 if noisy.dtype == np.uint8 else cv2.NORM_L1
    return cv2.fastNlMeansDenoising(noisy, [h], None, size, 2 * distance + 1, norm)


def _skimage_nlm(noisy, h, size=PATCH, distance=DISTANCE, channel_axis=None):
    from skimage.restoration import denoise_nl_means

    return denoise_nl_means(noisy.astype(np.float32), size, distance, h, channel_axis=channel_axis)


def _quickest_nlm(image):
    """OpenCV's is several times as fast as scikit-image's, but takes only planes of integers."""
    if image.axes in ("YX", "YXS") and image.noisy.dtype.kind == "u":
        return "OpenCV", _opencv_nlm, "cv2"
    call = partial(_skimage_nlm, channel_axis=image.channel_axis)
    return "scikit-image", call, "tifffile, skimage.restoration.non_local_means"


def nlm(image, distance):
    name, denoise, imports = _quickest_nlm(image)
    return Peer(name, partial(denoise, image.noisy, image.sigma, PATCH, distance), 1, imports)


def gsr(image):
    import bm3d

    part = image.corner(256)
    noisy = part.noisy.astype(np.float32)
    if image.axes == "YXS":
        call = partial(bm3d.bm3d_rgb, noisy, image.sigma)
    else:
        # Like GSR, it takes a volume plane by plane.
        noisy = {"YX": noisy, "ZYX": noisy[0], "CYX": np.moveaxis(noisy, 0, -1)}[image.axes]
        call = partial(bm3d.bm3d, noisy, image.sigma)
    return Peer("bm3d", call, image.noisy.size / noisy.size, "tifffile, bm3d")


def noise(image):
    from skimage.restoration import estimate_sigma

    call = partial(estimate_sigma, image.noisy, channel_axis=image.channel_axis)
    return Peer("estimate_sigma", call)


def tuning_with_a_reference(image):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    name, denoise, _ = _quickest_nlm(image)
    part = image.corner(512 if name == "OpenCV" else 32 if image.axes == "ZYX" else 128)
    # scikit-image needs minutes for the wider searches in a volume.
    distances = _DISTANCES[:2] if image.axes == "ZYX" else _DISTANCES

    def error(trial):
        h = image.sigma * trial.suggest_float("h", 0.3, 2)
        size = trial.suggest_int("size", 3, 7)
        distance = distances[trial.suggest_int("distance", 0, len(distances) - 1)]
        return np.square(denoise(part.noisy, h, size, distance) - part.clean.astype("f4")).mean()

    def search():
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(error, n_trials=_TRIALS_TIMED)

    scale = _TRIALS / _TRIALS_TIMED * image.noisy.size / part.noisy.size
    return Peer(f"Optuna, {name}", search, scale)


def blind_tuning(image):
    """Seven strengths of NLM, and then the best of them."""
    from skimage.restoration import calibrate_denoiser

    part = image.corner(48 if image.axes == "ZYX" else 256)
    noisy, distance = part.noisy.astype(np.float32), 2 if image.axes == "ZYX" else DISTANCE
    noisy, axis = (
        (np.moveaxis(noisy, 0, -1), -1) if image.axes == "CYX" else (noisy, part.channel_axis)
    )
    grid = {"h": list(image.sigma * np.geomspace(0.3, 3, 7)), "distance": [distance]}

    def search():
        options = grid | {"channel_axis": [axis]}
        _, (tried, losses) = calibrate_denoiser(noisy, _skimage_nlm, options, extra_output=True)
        _skimage_nlm(noisy, **tried[np.argmin(losses)])

    imports = "tifffile, skimage.restoration.j_invariant, skimage.restoration.non_local_means"
    return Peer("calibrate_denoiser", search, image.noisy.size / noisy.size, imports)


def reading(folder):
    import pandas as pd

    return Peer("read_parquet", partial(pd.read_parquet, folder / "trials"), 1, "pandas")
