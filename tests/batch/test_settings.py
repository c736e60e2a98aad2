import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile

from raydenoise.core.errors import InputError
from tests.batch.scenes import clean_scene, error, noisy, run, save_scene

VERSION_1 = Path(__file__).with_name("settings-v1.toml")


def entries(folder):
    return tomllib.loads((folder / "settings.toml").read_text())["setting"]


@pytest.fixture
def scans(tmp_path):
    for name, sigma in {'faint "é".tif': 3, "strong.tif": 15}.items():
        save_scene(tmp_path / "scans" / name, sigma, sigma)
    return tmp_path / "scans"


@pytest.mark.parametrize("denoiser", ["auto", "nlm"])
def test_saved_settings_repeat_the_result(scans, tmp_path, denoiser):
    run(scans, tmp_path / "first", denoiser=denoiser)
    run(scans, tmp_path / "second", settings=tmp_path / "first/settings.toml")
    for path in scans.iterdir():
        first, second = (tmp_path / name / path.name for name in ("first", "second"))
        assert first.read_bytes() == second.read_bytes() != path.read_bytes()


def test_new_data_takes_the_setting_with_the_nearest_noise(scans, tmp_path):
    first = run(scans, tmp_path / "first", denoiser="nlm")
    new = save_scene(tmp_path / "new.tif", sigma=13)
    (found,) = run(new, tmp_path / "out", settings=tmp_path / "first/settings.toml")[
        "new.tif"
    ].results
    assert found.choice == first["strong.tif"].results[0].choice
    assert found.noise == pytest.approx(13, rel=0.15)
    assert found.gain > 5
    assert error(tifffile.imread(tmp_path / "out/new.tif"), clean_scene()) < 5


def test_settings_in_other_units_are_not_applied(scans, tmp_path):
    run(scans, tmp_path / "first")
    np.save(tmp_path / "a.npy", noisy(clean_scene()) / 255)
    outcomes = run(tmp_path / "a.npy", tmp_path / "out", settings=tmp_path / "first/settings.toml")
    assert "other units" in outcomes["a.npy"].error


def test_together_gives_one_setting_and_retunes_only_when_the_set_changes(scans, tmp_path):
    out = tmp_path / "out"
    outcomes = run(scans, out, together=True)
    assert len({outcome.results[0].choice for outcome in outcomes.values()}) == 1
    assert ["file" in entry for entry in entries(out)] == [False]
    assert all(outcome.skipped for outcome in run(scans, out, together=True).values())
    save_scene(scans / "new.tif")
    assert not any(outcome.skipped for outcome in run(scans, out, together=True).values())


def test_together_keeps_apart_what_cannot_share_a_setting(scans, tmp_path):
    tifffile.imwrite(scans / "deep.tif", (noisy(clean_scene()) * 200).astype(np.uint16))
    run(scans, tmp_path / "out", together=True, denoiser="nlm")
    assert sorted(entry["dtype"] for entry in entries(tmp_path / "out")) == ["uint16", "uint8"]
    assert error(tifffile.imread(tmp_path / "out/deep.tif") / 200, clean_scene()) < 4


def test_an_edited_file_is_applied_and_kept(scans, tmp_path):
    out = tmp_path / "out"
    run(scans / "strong.tif", out)
    width = entries(out)[0]["params"]["width"]
    edited = (out / "settings.toml").read_text().replace(f"width = {width}", "width = 5")
    (out / "settings.toml").write_text("\ufeff" + edited, newline="\r\n")
    outcome = run(scans / "strong.tif", out, settings=out / "settings.toml")["strong.tif"]
    assert "width=5" in outcome.results[0].choice
    assert (out / "settings.toml").read_text("utf-8-sig") == edited


def test_a_file_of_version_1_still_opens(scans, tmp_path):
    run(scans / "strong.tif", tmp_path / "out", settings=VERSION_1)
    assert error(tifffile.imread(tmp_path / "out/strong.tif"), clean_scene()) < 6


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "upgrade"),
        ("version = 1", "", "no version"),
        ("h = 12.0", "h = 0", "setting 1: h must be above 0"),
        ("h = 12.0", "h = nan", "h must be a finite"),
        ("h = 12.0", "h = 12,5", "line"),
        ("h = 12.0", 'h = "12"', "h must be"),
        ("patch_size", "pach_size", "did you mean 'patch_size'"),
        ("channels =", "chanels =", "did you mean 'channels'"),
        ('"grey"', '"gray"', "channels: .*grey"),
        ('"nlm"', '"os:system"', "unknown denoiser"),
        ("noise.sigma = 15.0", "noise.sigma = -1", "sigma must be"),
    ],
)
def test_a_mistake_is_refused_before_any_work(scans, tmp_path, old, new, cause):
    (tmp_path / "s.toml").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        run(scans, tmp_path / "out", settings=tmp_path / "s.toml")
    assert not (tmp_path / "out").exists()


def test_a_file_name_that_comes_again_does_not_outweigh_the_noise(scans, tmp_path):
    first = run(scans, tmp_path / "first")
    again = save_scene(tmp_path / "later" / "strong.tif", sigma=3)
    later = run(again, tmp_path / "out", settings=tmp_path / "first/settings.toml")
    assert later["strong.tif"].results[0].choice == first['faint "é".tif'].results[0].choice


def test_the_winner_of_auto_is_saved_by_its_own_name(scans, tmp_path):
    run(scans, tmp_path / "out")
    for entry in entries(tmp_path / "out"):
        assert entry["denoiser"] in ("gaussian", "nlm", "gsr") and "denoiser" not in entry["params"]
