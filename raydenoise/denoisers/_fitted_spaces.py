"""A denoiser's own space, fitted to the noise: which steps to add, and where to look."""

from dataclasses import replace

from raydenoise.core.contracts import Situation
from raydenoise.core.space import Choice, Float, Params, Space
from raydenoise.noise.synthesis import coarse_gain, is_from_a_camera, is_strongly_correlated

# GSR's lowest, first and highest `sigma`, in multiples of the noise. The blind objective refines
# the estimate, but is not sure enough to overrule it, and too low a value costs far more than too
# high a one.
_SIGMAS_FOR_WHITE = 0.88, 1.02, 1.3
_SIGMAS_FOR_CORRELATED = 0.5, 0.75, 1.1
_SIGMAS_FOR_A_CAMERA = 0.75, 0.9, 1.15
_WIDENING_WITH_A_REFERENCE = 3
# In dB. A probe tips a few patches into other groups, and which ones depends on the setting.
_JITTER_OF_BLIND_GSR = 0.03

# After the Wiener step, GSR's further iterations gain nothing.
_GSR_WITH_WIENER: Params = {"preset": "fast", "wiener": True}


def fitted(space: Space, situation: Situation) -> list[Space]:
    """The likeliest variant comes first."""
    noise = situation.noise
    if noise.curves:
        space = _with(space, {"stabilise": True})
    if space.strength != "sigma":
        return [space]
    space = _around_the_noise(space, situation)
    if is_strongly_correlated(noise):
        return [_with(space, {**_GSR_WITH_WIENER, "scales": 2 if is_from_a_camera(noise) else 1})]
    if situation.blind and noise.varies_with_brightness:
        # The Wiener step helps oversampled pictures, as from microscopes, and hurts sharp ones.
        return [space, _with(space, _GSR_WITH_WIENER)]
    return [space]


def _with(space: Space, fixed: Params) -> Space:
    return replace(space, fixed={**space.fixed, **fixed})


def _around_the_noise(space: Space, situation: Situation) -> Space:
    gain, blind = coarse_gain(situation.noise), situation.blind
    correlated = is_strongly_correlated(situation.noise)
    low, first, high = _SIGMAS_FOR_CORRELATED if correlated else _SIGMAS_FOR_WHITE
    if is_from_a_camera(situation.noise):
        low, first, high = _SIGMAS_FOR_A_CAMERA
    if not blind:
        low, high = low / _WIDENING_WITH_A_REFERENCE, high * _WIDENING_WITH_A_REFERENCE
        first = first if correlated else space.start["sigma"]
    axis = Float(round(gain * low, 3), round(gain * high, 3), log=True, unit="noise")
    start = {**space.start, "sigma": round(gain * first, 3)}
    space = replace(space, axes={**space.axes, "sigma": axis}, start=start)
    if not blind:
        return space
    if situation.noise.links_channels and "separate_channels" in space.axes:
        # Apart, each channel would keep the noise that it shares with the others.
        space = replace(space, axes={**space.axes, "separate_channels": Choice([False])})
    space = replace(space, start_is_default=False, jitter=_JITTER_OF_BLIND_GSR)
    return replace(space, preview_pixels=256**2, trust_preview=True)
