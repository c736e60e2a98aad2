"""The kernels on awkward input. `test_within_bounds` runs this file again with bounds checking."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raydenoise as rd
from raydenoise.denoisers._gsr.penalties import PENALTIES, Shrinkage, fitted
from raydenoise.kernels.gsr import matching, shrinking
from raydenoise.kernels.gsr.patches import count_estimates
from raydenoise.kernels.sizes import LANES
from tests.gsr import oracle

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def pictures(draw, channels):
    shape = draw(channels), draw(st.integers(1, 45)), draw(st.integers(1, 45))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    kinds = [
        rng.normal(100, 20, shape),
        np.full(shape, 255),
        rng.integers(0, 2, shape) * 255,
        np.indices(shape)[2] // 5 % 2 * 255,
        np.clip(rng.normal(280, 20, shape), 0, 255).round(),
    ]
    return draw(st.sampled_from(kinds)).astype(np.float32)


def padded(planes):
    extra = [(0, 0), (0, matching.ROWS), (0, LANES + -planes.shape[2] % LANES)]
    return np.pad(planes, extra, constant_values=np.inf)


def patch_and_last_corner(planes, side):
    height, width = planes.shape[1:]
    patch = min(side, height), min(side, width)
    return patch, (height - patch[0], width - patch[1])


@quick
@given(
    pictures(st.integers(1, 3)),
    st.integers(1, 16),
    st.integers(1, 40),
    st.integers(1, 160),
    st.sampled_from([0.0, 0.024]),
)
def test_matching_finds_the_cheapest_patches(planes, side, radius, members, slope):
    patch, last = patch_and_last_corner(planes, side)
    members = min(members, (min(radius, last[0]) + 1) * (min(radius, last[1]) + 1))
    rows, columns = (np.array([0, end // 2, end]) for end in last)
    tile, groups = padded(planes), np.full((9, members), -1, np.int32)
    scratch = np.full(matching.scratch_size(radius), np.nan, np.float32)
    weights = matching.distance_weights(radius, slope)
    matching.match(tile, last, rows, columns, patch, weights, 1e-3, scratch, groups)
    for group, (y, x) in zip(groups, [(y, x) for y in rows for x in columns], strict=True):
        costs = oracle.costs(planes, y, x, patch, radius, slope, 1e-3)
        assert len(set(group)) == members
        found = np.sort(costs[np.divmod(group, tile.shape[2])])
        np.testing.assert_allclose(found, np.sort(costs, axis=None)[:members], rtol=1e-4)


@quick
@given(
    pictures(st.integers(1, 3)),
    st.integers(1, 10),
    st.integers(1, 50),
    st.integers(1, 19),
    st.sampled_from([2, 4, 6, 9, 12]),
)
def test_shrinking_agrees_with_a_decomposition(planes, side, members, count, degree):
    patch, last = patch_and_last_corner(planes, side)
    rng = np.random.default_rng(0)
    ys, xs = (rng.integers(0, end + 1, (count, members)) for end in last)
    tile = padded(planes)
    groups = (ys * tile.shape[2] + xs).astype(np.int32)
    pole, coefficients = fitted(Shrinkage("mcp", 7, 1.8, 1.4), degree)
    pole *= members * 20**2
    shapes = shrinking.buffer_shapes(members, len(planes) * patch[0] * patch[1], degree)
    buffers = tuple(np.zeros(shape, np.float32) for shape in shapes)
    sums, counts = np.zeros_like(tile), np.zeros_like(tile[0])
    shrinking.shrink(tile, groups, patch, pole, coefficients, buffers, sums)
    count_estimates(groups, patch, counts)

    def gain(eigenvalue):
        return 1 - np.polyval(coefficients[::-1], (pole - eigenvalue) / (pole + eigenvalue))

    expected_sums, expected_counts = np.zeros(sums.shape), np.zeros(counts.shape)
    for corners in zip(ys, xs, strict=True):
        places = [
            np.s_[..., y : y + patch[0], x : x + patch[1]] for y, x in zip(*corners, strict=True)
        ]
        group = np.array([planes[place].ravel() for place in places], np.float64)
        for place, taken in zip(places, group - oracle.shrunk(group, gain), strict=True):
            expected_sums[place] += taken.reshape(-1, *patch)
            expected_counts[place] += 1
    np.testing.assert_array_equal(counts, expected_counts)
    assert (np.abs(sums - expected_sums) <= 0.2 * counts).all()


@quick
@given(
    pictures(st.integers(1, 5)),
    st.fixed_dictionaries(
        {
            "sigma": st.sampled_from([1e-30, 1e-4, 0.01, 0.3, 5, 25, 1e4, 1e30]),
            "penalty": st.sampled_from(list(PENALTIES)),
            "preset": st.sampled_from(["draft", "fast", "default", "best"]),
        },
        optional={
            "shape_factor": st.floats(0.2, 10),
            "threshold_factor": st.floats(0.25, 4),
            "patch_offset": st.integers(-3, 4),
            "group_factor": st.floats(0.25, 2.5),
            "iterations": st.integers(1, 3),
            "stride": st.integers(2, 16),
            "search_radius": st.integers(1, 100),
        },
    ),
)
def test_no_setting_moves_an_image_further_than_its_noise_could(planes, params):
    result = rd.gsr(planes, channel_axis=0, workers=1, **params)
    assert result.shape == planes.shape
    moved = np.abs(result - planes)
    assert moved.max() <= min(25 * params["sigma"], 1.2 * np.ptp(planes)) + 1e-3


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="this is that run")
@pytest.mark.parametrize("target", [{}, {"NUMBA_CPU_NAME": "generic"}], ids=["host", "generic"])
def test_within_bounds(target):
    """Block sizes follow the processor, so a plain one is tried too."""
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__],
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1", **target},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
