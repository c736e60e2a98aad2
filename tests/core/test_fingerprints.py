from functools import partial

import pytest
from skimage.restoration import denoise_tv_chambolle

from raydenoise.core.fingerprints import surroundings

OWN = """
import numpy as np

SCALE, WEIGHTS, FOLDER, calls, cache = 4, np.ones(3), "/here", 0, {}

def helper(image):
    return [image * SCALE for _ in WEIGHTS][0]

def unused():
    return 1

def own(image, level=2):
    global calls
    calls += 1
    cache[FOLDER] = image
    return np.sqrt(helper(image)) if image else own(1)
"""


def loaded(path, text):
    path.write_text(text)
    exec(compile(text, str(path), "exec"), names := {})
    return names["own"]


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("= 4,", "= 5,", True),
        ("ones(3)", "ones(4)", True),
        ("image * SCALE", "image / SCALE", True),
        ("return 1", "return 2", False),
        ("/here", "/there", False),
    ],
)
def test_only_edits_to_what_a_function_reads_matter(tmp_path, old, new, matters):
    before, after = loaded(tmp_path / "a.py", OWN), loaded(tmp_path / "b.py", OWN.replace(old, new))
    after(0)
    assert (surroundings(before) != surroundings(after)) == matters


def test_an_installed_function_has_only_the_arguments_bound_to_it():
    assert surroundings(partial(denoise_tv_chambolle, eps=0.5)) == {"eps": "0.5"}
