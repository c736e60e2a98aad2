"""Measures one row, in a process of its own."""

import os
from contextlib import nullcontext

import inputs
import rows
from meter import Cost, cost_of, peak_memory

HEADING = """\
| Feature | Interface | Input | Seconds | MB | Outside | Speed | Against |
|---|---|---|--:|--:|--:|--:|---|"""


def compile_kernels(folder):
    """Or a row's peak memory would be the compiler's."""
    for row in rows.ROWS:
        if row.interface == rows.PYTHON and row.input not in rows.STUDIES:
            row.prepare(inputs.load(folder, row.input).corner(64), folder, row.interface)()


def measured_line(number, folder, with_peer):
    row = rows.ROWS[number]
    is_command = row.interface in (rows.COMMAND, rows.COMMAND_ON_RAY)
    is_stored = row.input in rows.STUDIES
    if is_stored:
        subject, tiny = (rows.finished_study(folder, n) for n in (rows.STUDIES[row.input], 2))
    else:
        subject = inputs.load(folder.parent, row.input)
        tiny = subject.corner(64)
    with _ray_if(row.interface == rows.RAY):
        warm_up, call = (row.prepare(each, folder, row.interface) for each in (tiny, subject))
        warm_up()
        start = Cost(0, 0, 0) if row.interface == rows.PYTHON else cost_of(warm_up)
        with peak_memory(with_this_process=not is_command) as memory:
            cost = cost_of(call)

    outside = 1 - cost.inside / (cost.cpu - start.cpu + start.inside or 1)
    is_mostly_start_up = cost.cpu < 1.5 * start.cpu
    share = "" if is_stored or is_mostly_start_up else f"{outside:.0%}"
    against, seconds = "bare kernels", cost.inside / len(os.sched_getaffinity(0))
    if row.peer and with_peer:
        against, seconds = _peer_seconds(row.peer, tiny, subject, is_command)
    ratio = float(f"{seconds / cost.wall:.2g}")
    return (
        f"| {row} | {cost.wall:.3g} | {max(memory) / 1e6:.0f} | {share} | {ratio:g}x | {against} |"
    )


def _peer_seconds(make_peer, tiny, subject, is_command):
    make_peer(tiny).call()
    peer = make_peer(subject)
    seconds = peer.scale * cost_of(peer.call).wall
    seconds += cost_of(rows.start_up(peer.imports)).wall if is_command else 0
    return peer.name + ", scaled" * (peer.scale != 1), seconds


def _ray_if(wanted):
    if not wanted:
        return nullcontext()
    from raydenoise.cluster.session import connect

    return connect()
