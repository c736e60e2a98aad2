"""Which Ray to use. Nothing is joined unless it is asked for."""

import logging
import os
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants

from raydenoise.cluster.embedded import embedded_ray
from raydenoise.core.errors import InputError, require_integer
from raydenoise.core.records import Needs
from raydenoise.core.signals import handling_signals
from raydenoise.core.threads import MOST_THREADS, usable_cores
from raydenoise.tuning.devices import require_gpu

_SECONDS_TO_CONNECT = 10


@contextmanager
def connect(
    address: str | None = None, cpus: int | None = None, needs: Collection[Needs] = ()
) -> Iterator[None]:
    """The Ray that this process has initialised, which is left running; else an embedded one.

    "local" is always the embedded one. Any other address joins a cluster: "auto" finds it through
    RAY_ADDRESS.
    """
    if cpus is not None:
        require_integer("cpus", cpus, 1, MOST_THREADS)
        if address not in (None, "local") or ray.is_initialized():
            raise InputError("cpus sizes the embedded Ray; a cluster has the CPUs that it has")
    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise InputError(
                f"this process already uses another Ray than {address!r}: omit address"
            )
        yield
    elif address is None or address == "local":
        if any(each.runs_cuda_kernels for each in needs):
            require_gpu()
        with embedded_ray(cpus or usable_cores(), any(each.gpus for each in needs)):
            yield
    else:
        with _joined(address):
            yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    head = os.environ.get("RAY_ADDRESS") or address if address == "auto" else address
    if head != "auto":
        _require_listener(head)
    try:
        try:
            # ray.init replaces the SIGTERM handler, and under `uv run` it uploads the folder.
            with (
                handling_signals(),
                patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            ):
                ray.init(address=head, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot join the Ray cluster at {head!r}: {error}") from None
        yield
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.hostname or not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()
    except ValueError:
        raise InputError(
            f"{address!r} is not a head node's host:port. From outside, use `ray job submit`"
        ) from None
    except OSError as error:
        raise InputError(f"cannot join the Ray cluster at {address!r}: {error}") from None
