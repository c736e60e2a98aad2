"""Checks the GPU kernels against the CPU's, then times both. Exits with 1 if a check fails.

    python benchmarks/gpu.py [--side 512] [--check-only]
    compute-sanitizer --tool racecheck python benchmarks/gpu.py --side 64 --check-only

It needs only numba-cuda, NumPy, SciPy, filelock and platformdirs.
"""

import argparse
import sys
import time
from functools import partial
from unittest.mock import patch

import numpy as np
from timing import processor, seconds

import raydenoise as rd
from raydenoise.core.image import channels_first
from raydenoise.core.records import Job, Scoring
from raydenoise.search.evaluator import Evaluator
from raydenoise.tuning import catalog, devices
from raydenoise.tuning.samples import make_sample

SIGMA = H = 20
TARGET_MS = 0.3


def scene(*shape):
    """A clean and a noisy image, with the channels first."""
    grid = np.indices(shape)
    clean = 70 + 45 * (grid.sum(0) // 19 % 3) + 20 * np.sin(grid[-1] * grid[-2] / 900)
    noisy = clean + np.random.default_rng(0).normal(0, SIGMA, shape)
    return [image.round().clip(0, 255).astype(np.uint8) for image in (clean, noisy)]


def scorer(shape, objective, device, dtype=np.uint8):
    """From a batch of settings to their scores, by the way that a search takes."""
    clean, noisy = (channels_first(image.astype(dtype), 0) for image in scene(*shape))
    evaluator = Evaluator({"": make_sample("", noisy, clean, 255.0, 0)})
    denoiser = catalog.denoiser("nlm")
    scoring = Scoring("", denoiser, catalog.objective(objective), rd.NoiseModel.white(SIGMA))
    if accelerator := devices.accelerator(denoiser, device):
        scoring = scoring.on_gpu(accelerator)

    def scores(batch):
        outcomes = evaluator.run(Job(scoring, "", 1.0, tuple(batch)))
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise RuntimeError(errors[0])
        return [outcome.score for outcome in outcomes]

    return scores


def setting(size, distance, h=H, **others):
    return {"h": h, "patch_size": size, "patch_distance": distance, **others}


def pixel_checks(side):
    from raydenoise.kernels.cuda import runtime

    small = side // 4 + 3
    hot = np.random.default_rng(0).normal(100, 2, (1, small, small))
    hot[:, small // 2 :] += 65400
    hot[0, 3, 4] = 65535
    cases = {
        "grey": (scene(1, side, side)[1], setting(7, 10)),
        "even patch, sigma": (scene(1, small, side + 1)[1], setting(4, 3, sigma=SIGMA)),
        "largest patch": (scene(1, small, small)[1], setting(31, 2)),
        "reach beyond the image": (scene(1, 5, 3)[1], setting(7, 40)),
        "colour": (scene(3, small, side)[1], setting(5, 5)),
        "separate channels": (scene(3, small, small)[1], setting(7, 3, separate_channels=True)),
        "six channels": (scene(6, small, small)[1], setting(3, 2)),
        "volume": (scene(2, 9, small, small)[1], setting(3, 2)),
        "hot pixels": (hot, setting(7, 5, h=2)),
    }
    for name, (image, params) in cases.items():
        run = partial(rd.nlm, image.astype(np.float32), **params, channel_axis=0)
        difference = np.abs(run(device="cuda") - run()).max()
        yield f"{name}: pixels / h", difference / params["h"], 0.01

    run = partial(rd.nlm, scene(1, side, side)[1][0] / 1.0, **setting(7, 2), device="cuda")
    with patch.object(runtime, "floats_per_lot", lambda: side * side // 2):
        tiled = run()
    yield "tiles against the whole", np.abs(tiled - run()).max(), 0


def score_checks(side):
    batch = [setting(p, d, h) for p in (3, 7) for d in (1, 2) for h in (12, 25)]
    shapes = [(1, side, side), (3, side // 4, side // 2 + 1), (1, 8, 16, side // 4)]
    cases = [(shape, "float32") for shape in shapes]
    # In a small image, the few pixels that round the other way can move a score by more.
    for shape, dtype in cases + [(shapes[0], "uint8")] * (side >= 256):
        for objective in ("psnr_ssim", "blind"):
            on_cpu, on_gpu = (scorer(shape, objective, device, dtype) for device in ("cpu", "cuda"))
            scores, name = on_gpu(batch), f"{objective}, {dtype} {shape}"
            differences = [a.loss - b.loss for a, b in zip(scores, on_cpu(batch), strict=True)]
            yield f"{name}: dB", np.abs(differences).max(), 0.001
            yield f"{name}: alone against in a batch", on_gpu(batch[:1])[0].loss - scores[0].loss, 0


def time_candidates(side):
    batches = {
        "1 setting": [setting(7, 10)],
        "8 strengths": [setting(7, 10, h) for h in np.linspace(8, 40, 8)],
        "64 strengths": [setting(7, 10, h) for h in np.linspace(8, 40, 64)],
        "8 strengths × d = 1 to 10": [
            setting(7, d, h) for h in np.linspace(8, 40, 8) for d in range(1, 11)
        ],
    }
    print(f"\nMilliseconds per scored candidate: {side}² grey, p = 7, d = 10, wall time.")
    print(f"The target on an H100, at 512² and in batches, is {TARGET_MS}.")
    print(f"{'':40}{'GPU':>9}{'one core':>10}")
    for objective in ("psnr", "psnr_ssim", "blind"):
        on_cpu, on_gpu = (scorer((1, side, side), objective, device) for device in ("cpu", "cuda"))
        for name, batch in batches.items():
            on_gpu(batch), on_cpu(batch[:1])
            gpu = seconds(partial(on_gpu, batch), 10) / len(batch)
            cpu = seconds(partial(on_cpu, batch[:10]), 2) / len(batch[:10])
            print(f"{objective + ', ' + name:40}{1e3 * gpu:9.3f}{1e3 * cpu:10.3f}")


def time_calls(side):
    clean, noisy = (image[0] for image in scene(1, side, side))
    search = {"clean": clean, "denoiser": "nlm", "space": "paper", "noise": SIGMA}
    calls = {
        "rd.nlm, p = 7, d = 10": partial(rd.nlm, noisy, **setting(7, 10)),
        "rd.tune, sweep": partial(rd.tune, noisy, **search),
        "rd.tune, roa with 500 evaluations": partial(rd.tune, noisy, **search, optimizer="roa"),
    }
    print(f"\n{'Milliseconds per call':40}{'GPU':>9}{'all cores':>10}")
    for name, call in calls.items():
        gpu, cpu = (seconds(partial(call, device=device), 2) for device in ("cuda", "cpu"))
        print(f"{name:40}{1e3 * gpu:9.1f}{1e3 * cpu:10.1f}")
    print("GSR has no GPU kernel.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=512, help="of the images; 64 or more")
    parser.add_argument("--check-only", action="store_true")
    options = parser.parse_args()

    started = time.perf_counter()
    try:
        rd.nlm(np.zeros((8, 8)), **setting(7, 1), device="cuda")
    except rd.InputError as error:
        sys.exit(str(error))
    from numba import cuda

    print(f"{cuda.current_context().device}; {processor()}")
    first = time.perf_counter() - started
    print(f"First call, with its context, compilation and check: {first:.1f} s\n")

    passed = True
    for checks in (pixel_checks, score_checks):
        for name, difference, allowed in checks(options.side):
            passed &= (ok := bool(abs(difference) <= allowed))
            print(f"{'ok' if ok else 'FAILED':7}{name:66}{abs(difference):9.2g} of {allowed:g}")
    if not passed:
        sys.exit(1)
    if not options.check_only:
        time_candidates(options.side)
        time_calls(options.side)


if __name__ == "__main__":
    main()
