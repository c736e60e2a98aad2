"""Noisy images made from scikit-image's photographs. No constant was fitted to any of these."""

import math
from dataclasses import dataclass, replace

import numpy as np

NAMES = ["small", "16-bit", "8 channels", "strided", "volume", "large"]
_AXES = {(2, None): "YX", (3, None): "ZYX", (3, -1): "YXS", (3, 0): "CYX"}


@dataclass(frozen=True)
class Input:
    noisy: np.ndarray
    clean: np.ndarray
    sigma: float
    channel_axis: int | None = None

    @property
    def axes(self):
        return _AXES[self.noisy.ndim, self.channel_axis]

    def corner(self, side):
        """The same kind of image, at most `side` pixels high and wide."""
        longest = {"Y": side, "X": side, "Z": max(side // 8, 8)}
        box = tuple(slice(longest.get(axis)) for axis in self.axes)
        return replace(self, noisy=self.noisy[box], clean=self.clean[box])

    def write(self, path, which="noisy"):
        import tifffile

        path.parent.mkdir(parents=True, exist_ok=True)
        look = "rgb" if "S" in self.axes else "minisblack"
        tifffile.imwrite(path, getattr(self, which), photometric=look, metadata={"axes": self.axes})
        return path


def save_all(folder):
    from skimage import data

    scenes = [data.stereo_motorcycle()[0], data.immunohistochemistry(), data.coffee()]
    strip = np.hstack([scene[:400] for scene in [*scenes, data.rocket()]])
    mosaic = np.vstack([np.roll(strip, 617 * row, axis=1) for row in range(4)]).astype(np.float32)
    grey = mosaic.mean(axis=2)
    rng = np.random.default_rng(0)
    bands = np.einsum("cs,yxs->cyx", rng.dirichlet([1, 1, 1], 8), mosaic[:301, 200:533])
    slices = np.stack([grey[z : z + 127, 300 + z // 2 :][:, :113] for z in range(61)])

    def save(name, clean, dtype, read_noise, gain=0.0):
        sigmas = np.sqrt(read_noise**2 + gain * clean)
        pair = [clean + sigmas * rng.standard_normal(clean.shape), clean]
        if np.dtype(dtype).kind == "u":
            pair = [values.round().clip(0, np.iinfo(dtype).max) for values in pair]
        noisy, clean = (values.astype(dtype) for values in pair)
        np.savez(folder / name, noisy=noisy, clean=clean, sigma=math.sqrt(np.mean(sigmas**2)))

    save("small", grey[150:247, 250:381], "u1", 15)
    save("16-bit", 200 * grey[:601, :777] + 500, "u2", 300, gain=300)
    save("8 channels", bands / 255, "f4", 0.05)
    save("strided", mosaic[:487, 500:1726], "u1", 20)
    save("volume", 12 * slices + 100, "u2", 150)
    save("large", mosaic[:1403, :1871], "u1", 5, gain=1.5)


def load(folder, name):
    stored = np.load(folder / f"{name}.npz")
    pair = [stored["noisy"], stored["clean"]]
    if name == "strided":
        pair = [values[::-1, ::2].swapaxes(0, 1) for values in pair]
    axis = {"8 channels": 0, "strided": -1, "large": -1}.get(name)
    return Input(*pair, float(stored["sigma"]), axis)
