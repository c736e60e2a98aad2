"""What a study records about an image besides its trials. These run beside the candidates."""

import warnings
from typing import NamedTuple

import numpy as np

from raydenoise.core.contracts import Sample
from raydenoise.core.crops import cropped
from raydenoise.core.functions import users_view
from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.core.records import Scoring
from raydenoise.core.space import Params
from raydenoise.noise.estimate import estimate
from raydenoise.tuning import catalog

Quality = tuple[float | None, float | None]
"""PSNR and SSIM."""

_CROP_SIDE = 128
_CROP_MARGIN = 48
# scikit-image needs a minute or so for this many pixel-offsets; past it the recipe is left out.
_LARGEST_RECIPE = 5e9


class Inspection(NamedTuple):
    noise: NoiseModel
    noisy: Quality = (None, None)
    recipe: Quality = (None, None)


def inspect_sample(sample: Sample, known: NoiseModel | None, with_baselines: bool) -> Inspection:
    noise = known or estimate(sample.noisy)
    if sample.clean is None or not with_baselines:
        return Inspection(noise)
    scorer = catalog.objective("psnr_ssim").bind(sample, noise)
    recipe = _scikit_image_recipe(sample.noisy)
    return Inspection(
        noise,
        scorer.score(sample.noisy.planes, [])[1:],
        (None, None) if recipe is None else scorer.score(recipe, [])[1:],
    )


def crop_pictures(sample: Sample, scoring: Scoring, params: Params) -> list[bytes | None]:
    """The middle of the noisy, denoised and clean image, as PNG files."""
    import imagecodecs

    def middle(image: Image, depth: int, side: int) -> Image:
        sizes = zip(image.planes.shape[1:], (depth, side, side), strict=True)
        z, y, x = (slice(max(n - size, 0) // 2, (n + size) // 2) for n, size in sizes)
        return cropped(image, [(slice(None), z, y, x)])

    region = middle(sample.noisy, 15, _CROP_SIDE + 2 * _CROP_MARGIN)
    denoised = region.with_planes(
        next(scoring.denoiser.denoise(region, scoring.noise, [params]))[1]
    )
    reference = middle(sample.clean or denoised, 1, _CROP_SIDE).planes
    low, high = np.quantile(reference, [0.001, 0.999])

    def picture(image: Image) -> bytes:
        planes = middle(image, 1, _CROP_SIDE).planes[:, 0]
        pixels = np.moveaxis(planes, 0, -1) if len(planes) == 3 else planes.mean(axis=0)
        shown = np.clip((pixels - low) / (high - low or 1) * 255, 0, 255).round()
        return bytes(imagecodecs.png_encode(np.ascontiguousarray(shown, np.uint8)))

    return [picture(region), picture(denoised), picture(sample.clean) if sample.clean else None]


def _scikit_image_recipe(noisy: Image) -> Planes | None:
    """Its gallery's Non-Local Means: `estimate_sigma`, then h = 0.8σ in the fast mode."""
    from skimage.restoration import denoise_nl_means, estimate_sigma

    planes = noisy.planes
    if planes.size * 13 ** (2 + (planes.shape[1] > 1)) > _LARGEST_RECIPE:
        return None
    values = users_view(planes, noisy.units, channel_axis=-1)
    with warnings.catch_warnings(action="ignore"):
        sigma = float(np.mean(estimate_sigma(values, channel_axis=-1)))
    if not sigma > 0:
        return planes
    result = denoise_nl_means(
        values, patch_size=5, patch_distance=6, h=0.8 * sigma, sigma=sigma, channel_axis=-1
    )
    result = np.moveaxis(result.reshape(values.shape), -1, 0).reshape(planes.shape)
    return noisy.units.to_working(result)
