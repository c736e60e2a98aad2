"""The folders beside this file were written by release 0.1.0. They must never be regenerated."""

import shutil
from pathlib import Path

import pytest

import raydenoise as rd
from tests.studies import picture, run_here, untimed, with_noise


@pytest.fixture
def begun(tmp_path):
    return shutil.copytree(Path(__file__).with_name("unfinished-0.1.0"), tmp_path / "begun")


def test_a_format_1_folder_opens_whole(tmp_path):
    study = rd.load(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run"))
    results = study.results
    assert [len(t) for t in (results.trials, results.folds, results.crops)] == [16, 20, 2]
    assert study.best["psnr"].round(3).tolist() == [28.006, 28.006, 28.765, 28.765]
    assert set(study.runs["state"]) == {"finished"}
    assert "toy" in study.report().read_text(encoding="utf-8")


def test_a_run_that_an_upgrade_made_unreplayable_starts_afresh(begun, caplog):
    resumed, fresh = (run_here(begun / "study.toml", begun / out) for out in ("run", "fresh"))
    assert "start afresh" in caplog.text and not resumed.failures
    assert untimed(resumed.trials).equals(untimed(fresh.trials))


def test_within_one_release_such_a_run_is_named_and_kept(begun, monkeypatch):
    stored = rd.load(begun / "run").trials
    monkeypatch.setattr(rd, "__version__", "0.1.0")
    resumed = run_here(begun / "study.toml", begun / "run")
    assert "--restart" in resumed.failures[0] and resumed.trials.equals(stored)


def test_a_stored_search_outlasts_other_last_digits_in_the_noise_estimate(begun):
    stored, noisy = rd.load(begun / "tuned"), with_noise(picture(side=64))
    best = rd.tune(noisy, denoiser="nlm", budget=6, out=begun / "tuned")
    assert best.trials["cpu_seconds"].equals(stored.trials["cpu_seconds"])
    with pytest.raises(rd.InputError, match="noise"):
        rd.tune(
            noisy, denoiser="nlm", budget=6, noise=best.noise.sigma * 1.001, out=begun / "tuned"
        )
