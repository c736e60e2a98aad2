"""The tables of a run folder. A later format may only add nullable columns."""

import pyarrow as pa

from raydenoise.core.results import IMAGE_KEY

FORMAT_VERSION = 1

_IMAGE = [(name, pa.string()) for name in IMAGE_KEY]
_RUN = [*_IMAGE, ("denoiser", pa.string()), ("optimizer", pa.string()), ("repeat", pa.int64())]

# One row per evaluation and image. A run on a set has a row for each image at each evaluation.
TRIALS = pa.schema(
    [
        *_RUN,
        ("evaluation", pa.int64()),
        ("params", pa.string()),
        ("fidelity", pa.float64()),
        ("device", pa.string()),
        ("loss", pa.float64()),  # null when failed
        ("psnr", pa.float64()),
        ("ssim", pa.float64()),
        ("data_range", pa.float64()),
        ("status", pa.string()),
        ("error", pa.string()),
        ("cpu_seconds", pa.float64()),
        ("at_bound", pa.string()),  # the parameters at an end of their range, comma-separated
        ("run", pa.string()),  # the run's id in RUNS
        ("final", pa.bool_()),  # the run's last evaluation: it is finished
    ]
)

# Cross-validation of runs on a set. A fold's last evaluation is its winner on the held-out images.
FOLDS = pa.schema([*TRIALS, ("fold", pa.int64()), ("held_out", pa.bool_())])

# One row per run that the study asks for, started or not, and per earlier run that left rows.
RUNS = pa.schema(
    [
        ("run", pa.string()),
        *_RUN,  # `image` is null for a run on a set
        ("fold", pa.int64()),  # null unless the run's rows are in FOLDS
        ("budget", pa.int64()),
        ("ablates", pa.string()),  # the optimizer label that this one is a variant of
        ("is_optimum", pa.bool_()),  # an exhaustive search: the yardstick, not a contestant
        ("facts", pa.list_(pa.string())),  # the entries of study.json that its rows rest on
        ("planned", pa.bool_()),  # false once the study file no longer asks for it
    ]
)

# One row per noisy image.
INPUTS = pa.schema(
    [
        *_IMAGE,
        ("scene", pa.string()),  # images of one scene count once in statistics
        ("noise_model", pa.string()),  # JSON
        ("sigma", pa.float64()),
        ("noisy_psnr", pa.float64()),
        ("noisy_ssim", pa.float64()),
        ("recipe_psnr", pa.float64()),  # scikit-image's documented NLM recipe
        ("recipe_ssim", pa.float64()),
    ]
)

# PNG crops of a few results, so that a report needs neither the images nor a denoiser.
CROPS = pa.schema(
    [*_RUN, ("noisy", pa.binary()), ("denoised", pa.binary()), ("clean", pa.binary())]
)
