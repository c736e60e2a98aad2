import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import tifffile

from raydenoise.cli import main
from tests.batch.scenes import clean_scene, images_in, noisy, run, save_scene

COMMAND = [sys.executable, "-m", "raydenoise", "denoise", "--denoiser", "gaussian"]


@pytest.fixture
def denoise(tmp_path, monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["raydenoise", "denoise", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


def test_the_table_and_the_page_show_names_as_text(denoise, tmp_path):
    name = "[bold]é :smile: <b>&\x1b.tif"
    save_scene(tmp_path / "scans" / name)
    (tmp_path / "scans/notes.txt").touch()
    status, printed, _ = denoise("scans", "--out", "clean", "--denoiser", "nlm")
    assert status == 0
    row = printed.splitlines()[1]
    assert row.startswith("[bold]é :smile: <b>&\\x1b.tif")
    assert "nlm (h=" in row and row.endswith(" dB")
    assert "notes.txt" in printed
    page = (tmp_path / "clean/report.html").read_text()
    assert "&lt;b&gt;&amp;" in page and "<b>" not in page
    assert page.count("data:image/png;base64,") == 1


def test_a_failed_file_is_named_and_the_status_is_1(denoise, tmp_path):
    save_scene(tmp_path / "good.tif")
    (tmp_path / "bad.png").write_text("not an image")
    status, _, errors = denoise("bad.png", "good.tif", "--out", "clean", "--denoiser", "gaussian")
    assert status == 1
    assert "failed: bad.png: it does not start as a PNG" in errors
    assert images_in(tmp_path / "clean") == ["good.tif"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("b.tif --out clean", "b.tif"),
        ("a.tif --out .", "is an input"),
        ("a.tif --out a.tif", "cannot write"),
        ("a.tif --out clean --denoiser nml", "did you mean 'nlm'"),
        ("a.tif --out clean --axes RGB", "--axes"),
        ("a.tif --out clean --cpus 0", "--cpus"),
        ("a.tif --out clean --settings none.toml", "No such file"),
        ("a.tif --out clean --settings a.tif", "TOML"),
        ("a.tif --out clean --settings a.toml --together", "leave out"),
    ],
)
def test_a_mistake_is_refused_with_status_2(denoise, tmp_path, arguments, cause):
    save_scene(tmp_path / "a.tif")
    status, _, errors = denoise(*arguments.split())
    assert status == 2
    assert cause in errors
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


def test_a_write_that_fails_half_way_leaves_nothing_and_one_file_needs_no_ray(tmp_path):
    np.save(tmp_path / "a.npy", noisy(clean_scene(600, 600)))
    done = subprocess.run(
        [COMMAND[0], "-X", "importtime", *COMMAND[1:], tmp_path / "a.npy", "--out", tmp_path / "o"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21)),
    )
    assert done.returncode == 1
    assert "failed: a.npy: File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert " ray\n" not in done.stderr and " numpy\n" in done.stderr
    left = {path.name for path in (tmp_path / "o").rglob("*") if path.is_file()}
    assert left <= {"lock", "ledger.jsonl", "report.html"}


def test_ray_gives_the_same_files(tmp_path):
    scans = tmp_path / "scans"
    for seed in range(3):
        save_scene(scans / f"{seed}.tif", seed)
    (scans / "1.tif").write_bytes(b"II*\0 cut short")
    large = noisy(np.stack([clean_scene(512, 512)] * 9))  # goes tile by tile
    tifffile.imwrite(scans / "large.tif", large)
    arguments = [scans, "--out", tmp_path / "ray", "--address", "local", "--cpus", "1"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert "failed: 1.tif" in done.stderr
    run(scans, tmp_path / "here")
    assert images_in(tmp_path / "ray") == ["0.tif", "2.tif", "large.tif"]
    for name in images_in(tmp_path / "ray"):
        assert (tmp_path / "ray" / name).read_bytes() == (tmp_path / "here" / name).read_bytes()


def test_the_page_keeps_the_results_of_earlier_commands(denoise, tmp_path):
    for name in ("a.tif", "b.tif"):
        save_scene(tmp_path / name)
        denoise(name, "--out", "clean", "--denoiser", "gaussian")
    assert (tmp_path / "clean/report.html").read_text().count("data:image/png;base64,") == 2


def test_ctrl_c_says_how_to_resume(denoise, tmp_path, monkeypatch):
    save_scene(tmp_path / "a.tif")
    monkeypatch.setattr(
        "raydenoise.batch.one_file.tuned", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    status, _, errors = denoise("a.tif", "--out", "clean")
    assert status == 130 and "again to resume" in errors


def test_salt_and_pepper_go_without_being_asked(denoise, tmp_path):
    clean = clean_scene()
    draws = np.random.default_rng(1).random(clean.shape)
    speckled = np.select([draws < 0.02, draws > 0.98], np.uint8([0, 255]), noisy(clean, 2))
    tifffile.imwrite(tmp_path / "a.tif", speckled)
    _, printed, _ = denoise("a.tif", "--out", "clean")
    assert "impulses removed" in printed
    assert np.std(tifffile.imread(tmp_path / "clean/a.tif") - clean.astype(float)) < 4
