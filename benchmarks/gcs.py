"""A study from and to gs://, stopped once and resumed, against an emulator.

    sudo python benchmarks/gcs.py    # needs iproute2 and openssl

It runs in a network namespace with no route out, as Google's client may look for credentials at
its cloud's metadata address.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import cluster_rig as rig
from pandas.testing import assert_frame_equal

import raydenoise as rd
from raydenoise.core.location import Location

PORT, OUT = 9023, "gs://trial/runs/a"


def stop_halfway(progress):
    if progress.evaluations > 100:
        raise InterruptedError


def made_up_account(folder):
    """The client signs its own tokens with the key, and the emulator takes any."""
    key = subprocess.check_output(["openssl", "genrsa", "2048"], text=True)
    account = {"type": "service_account", "private_key": key, "client_email": "trial@example.org"}
    (folder / "account.json").write_text(json.dumps(account))
    return str(folder / "account.json")


def trial(folder):
    os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = made_up_account(folder)
    datasets = [{"name": "made", "noisy": "gs://trial/images/*.npy"}]
    study = rig.cheap_study(folder, pause=0.03, budget=100, datasets=datasets)
    for image in (folder / "images").iterdir():
        Location.of(f"gs://trial/images/{image.name}").write(image.read_bytes())
    with suppress(InterruptedError):
        rd.run_study(study, OUT, on_progress=stop_halfway)
    halfway = len(rd.load(OUT).trials)
    for words in (["run", study, "--out", OUT], ["status", OUT], ["report", OUT]):
        subprocess.run([*rig.COMMAND, *words], check=True, env=rig.environment())
    local = rig.run_in_process(rig.cheap_study(folder, pause=0.03, budget=100), folder / "out")
    assert_frame_equal(*(s.trials.drop(columns="cpu_seconds") for s in (rd.load(OUT), local)))
    assert 0 < halfway < len(local.trials) and b"<svg" in Location.of(f"{OUT}/report.html").read()
    print(f"Stopped at {halfway} rows; all {len(local.trials)} equal those of a run on a disk")


if __name__ == "__main__":
    if sys.argv[1:] != ["inside"]:
        os.execvp("unshare", ["unshare", "--net", sys.executable, __file__, "inside"])
    from gcp_storage_emulator.server import create_server

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ["CLOUD_STORAGE_EMULATOR_ENDPOINT"] = f"http://127.0.0.1:{PORT}"
    server = create_server("127.0.0.1", PORT, in_memory=True, default_bucket="trial")
    server.start()
    try:
        with tempfile.TemporaryDirectory() as name:
            trial(Path(name))
    finally:
        server.stop()
