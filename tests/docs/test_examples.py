"""The manual's examples are run as they stand."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import raydenoise as rd
from raydenoise.study.plan import plan_study
from tests.optimizers.driving import bowl, visited

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "deploy" / "README.md"]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def run_commands(block):
    for line in block.splitlines():
        if line.startswith("raydenoise"):
            subprocess.run([sys.executable, "-m", *shlex.split(line, comments=True)], check=True)


def photograph():
    clean = data.astronaut()[100:164, 200:264]
    noisy = np.random.default_rng(0).normal(clean, 20).clip(0, 255).round().astype(np.uint8)
    return noisy, clean


@pytest.mark.parametrize("page", ["../README.md", "nlm.md", "gsr.md", "blind.md"])
def test_python_on_images(page):
    photo, clean = photograph()
    grey = photo[..., 1]
    names = {"rd": rd, "photo": photo, "clean": clean, "image": grey, "noisy": grey}
    exec("".join(blocks(page, "python")), names)
    assert names["best"].gain > 3


def test_the_readmes_commands_and_then_the_settings_of_the_denoising_page(in_a_new_folder):
    shutil.copytree(ROOT / "conf", "conf")
    Path("scans").mkdir()
    noisy, clean = (image[..., 1] for image in photograph())
    Image.fromarray(noisy).save("scans/a.png")
    Path("own.toml").write_text(blocks("denoising.md", "toml")[0])
    run_commands(blocks("../README.md", "sh")[0] + blocks("denoising.md", "sh")[0])
    run_commands("raydenoise denoise scans --out by-hand --settings own.toml")
    for folder in ("clean", "by-hand"):
        result = np.asarray(Image.open(f"{folder}/a.png"), float)
        assert np.std(result - clean) < 0.95 * np.std(noisy - clean.astype(float))
    assert rd.load("runs/quickstart").runs["state"].eq("finished").all()


def test_the_study_pages_commands_and_then_the_python_and_statistics_pages(in_a_new_folder):
    Path("study.toml").write_text(blocks("studies.md", "toml")[0])
    run_commands(blocks("studies.md", "sh")[0])
    Path("runs/a/report.html").unlink()
    exec("".join(blocks("python.md", "python") + blocks("statistics.md", "python")), {})
    assert Path("runs/a/report.html").exists()


@pytest.mark.parametrize(
    ("page", "block", "variants"),
    [("studies.md", 1, 6), ("optimizers.md", 0, 3), ("clusters.md", 0, 1)],
)
def test_each_part_of_a_study_file_is_valid(tmp_path, page, block, variants):
    datasets = "".join(blocks("studies.md", "toml")[0].partition("[[datasets]]")[1:])
    (tmp_path / "study.toml").write_text(blocks(page, "toml")[block] + datasets)
    (tmp_path / "mine.py").write_text("denoise = error = lambda image, strength: image")
    try:
        runs = plan_study(tmp_path / "study.toml").runs
    finally:
        sys.modules.pop("mine", None)
    assert len({run.labels[3:5] for run in runs}) == variants


def test_the_example_optimizer_descends():
    names = {"__name__": __name__}
    exec(blocks("architecture.md", "python")[0], names)
    losses = bowl(visited(names["OPTIMIZER"](), bowl, 300))
    assert np.min(losses) < np.min(losses[:10]) / 5


@pytest.mark.parametrize("study", sorted(ROOT.glob("conf/*.toml")), ids=lambda path: path.name)
def test_each_shipped_study_is_valid(study, tmp_path, shared_data):
    (tmp_path / "data").symlink_to(shared_data)
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / study.name).write_bytes(study.read_bytes())
    assert plan_study(tmp_path / "conf" / study.name).runs


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
