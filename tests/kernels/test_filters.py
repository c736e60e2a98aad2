import numpy as np
import pytest
from scipy import fft, ndimage
from scipy.interpolate import make_interp_spline

from raydenoise import kernels
from raydenoise.noise.flat_areas import constant_areas

SHAPES = [(1, 1, 1, 1), (1, 1, 1, 40), (2, 1, 3, 2), (1, 1, 37, 16), (3, 5, 19, 53)]


def planes(shape, level=100):
    return np.random.default_rng(0).normal(level, 20, shape).astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("width", "radius"), [(0, 0), (0.3, 2), (6, 24)])
@pytest.mark.parametrize(("edge", "mode"), [("reflect", "mirror"), ("symmetric", "reflect")])
def test_the_blur_is_scipys(shape, width, radius, edge, mode):
    image = planes(shape, level=60_000)
    for in_depth, axes in ((True, (1, 2, 3)), (False, (2, 3))):
        expected = ndimage.gaussian_filter(1.0 * image, width, mode=mode, radius=radius, axes=axes)
        found = kernels.filters.blurred(image, width, radius, edge, in_depth)
        np.testing.assert_allclose(found, expected, rtol=0, atol=0.01)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("side", [1, 7, 65])
def test_local_means_are_scipys(shape, side):
    expected = ndimage.uniform_filter(planes(shape), side, axes=(2, 3))
    np.testing.assert_allclose(kernels.filters.local_means(planes(shape), side), expected, 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_mixing_is_a_matrix_product(shape):
    matrix = np.random.default_rng(1).normal(size=(4, shape[0]))
    expected = np.tensordot(matrix, planes(shape), 1)
    np.testing.assert_allclose(kernels.filters.mixed(matrix, planes(shape)), expected, atol=1e-4)


def test_a_polyline_interpolates_among_crowded_knots_and_beyond_them():
    x = np.geomspace(1e-3, 6e4, 300)
    values = np.concatenate([x, -x, 3 * x, np.geomspace(1e-4, 1e5, 5000)]).astype(np.float32)
    expected = make_interp_spline(x, np.sqrt(x), k=1)(values)
    np.testing.assert_allclose(kernels.filters.Polyline(x, np.sqrt(x))(values), expected, 1e-6)


def test_block_powers_are_summed_squares_of_the_transform():
    blocks, bins = planes((5, 16, 16)), np.random.default_rng(2).integers(9, size=(16, 16))
    basis = fft.dct(np.eye(16, dtype=np.float32), axis=0, norm="ortho")
    squares = fft.dctn(blocks - blocks[:, :1, :1], axes=(1, 2), norm="ortho") ** 2
    expected = [np.bincount(bins.ravel(), block.ravel()) for block in squares]
    np.testing.assert_allclose(kernels.spectra.block_powers(blocks, basis, bins, 9), expected, 1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_constant_areas_are_the_opening_of_level_pixels(seed):
    rng, image = np.random.default_rng(seed), planes((1, 1, 41, 50))
    (y, x), (high, wide) = rng.choice([0, 7, 31, 40], 2), rng.integers(8, 24, 2)
    image[..., y : y + high, x : x + wide] = 5
    level = (np.diff(image, axis=2, prepend=image[:, :, :1]) == 0) & (
        np.diff(image, axis=3, prepend=image[..., :1]) == 0
    )
    expected = ndimage.grey_opening(level, (1, 1, 17, 17))
    np.testing.assert_array_equal(constant_areas(image), expected)
