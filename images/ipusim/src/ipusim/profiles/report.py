"""A profile as one self-contained page."""

from __future__ import annotations

from dataclasses import astuple

from ipusim import hardware
from ipusim.memory import KINDS
from ipusim.profiles.counts import Profile
from ipusim.profiles.markup import Html, bar, keyed, page, table, tag
from ipusim.schedules import GROUPED
from ipusim.text import mib, size_of

MOST_STEPS = 28


def render(profile: Profile) -> str:
    title = f"{profile.model}: {'training' if profile.schedule.training else 'inference'} profile"
    return page(
        title,
        tag("h1", title),
        tag(
            "p",
            f"{profile.framework} on simulated IPUs: {profile.replicas} replica(s) of "
            f"{len(profile.memory.ipus)} IPU(s). These are counts and estimates; nothing here is a time.",
            kind="note",
        ),
        _verdict(profile),
        _memory(profile),
        _stages(profile),
        _schedule(profile),
        _layers(profile),
        _transfers(profile),
    )


def _section(heading: str, note: str, *content: Html) -> Html:
    return tag("section", tag("h2", heading), tag("p", note, kind="note"), *content)


def _verdict(profile: Profile) -> Html:
    memory = profile.memory
    need = f"IPU {memory.fullest} needs about {mib(memory.peak)} of its {mib(hardware.IPU_BYTES)}."
    if memory.fits:
        return tag("div", tag("b", "The estimate fits. "), need, kind="verdict")
    remedies = [" Any one of these would fit:", tag("ul", *(tag("li", one) for one in profile.remedies))]
    shown = remedies if profile.remedies else []
    return tag("div", tag("b", "The model does not fit. "), need, *shown, kind="verdict over")


def _memory(profile: Profile) -> Html:
    full = max(profile.memory.peak, hardware.IPU_BYTES)
    rows = [
        [
            ipu,
            bar(astuple(usage), full, hardware.IPU_BYTES),
            *(f"{size / 2**20:,.1f}" for size in (*astuple(usage), usage.total)),
        ]
        for ipu, usage in enumerate(profile.memory.ipus)
    ]
    headings = ["IPU", "Against the limit", *(keyed(*kind) for kind in enumerate(KINDS)), "Total"]
    note = (
        "Estimated, in MiB, for one replica. Code and exchange buffers are left out, so hardware needs more."
    )
    return _section("Memory by IPU", note, table(headings, rows, text=(0, 1)))


def _stages(profile: Profile) -> Html:
    totals = profile.by_stage()
    work = [one.multiply_adds for one in totals]
    rows = [
        [
            stage,
            ipu,
            bar([one.multiply_adds], max(work)),
            f"{one.multiply_adds:,}",
            f"{one.operations:,}",
            ", ".join(f"{count} {kind}" for kind, count in one.kinds.most_common(4)),
        ]
        for stage, (ipu, one) in enumerate(zip(profile.stage_ipus, totals))
    ]
    note = "The forward pass of one micro-batch. Multiply-adds are those of matrix products and convolutions."
    if len(work) > 1 and any(work):
        note += (
            f" Stage {work.index(max(work))} has {max(work) * len(work) / sum(work):.2f} × the mean,"
            " and a pipeline waits for its busiest stage."
        )
    headings = ["Stage", "IPU", "Balance", "Multiply-adds", "Operations", "Most frequent"]
    return _section("Operations by stage", note, table(headings, rows, text=(0, 1, 2, 5)))


def _schedule(profile: Profile) -> Html:
    schedule = profile.schedule
    if schedule.stages == 1:
        return _section("Schedule", "The model has one stage, so there is no pipeline.")
    steps = range(min(schedule.steps, MOST_STEPS))
    lanes = ["F", "B"] if schedule.training and schedule.kind == GROUPED else ["FB"]
    rows = []
    for stage, ipu in enumerate(profile.stage_ipus):
        work = {
            (step, lane): tag("span", f"{direction}{micro_batch + 1}", kind=direction)
            for step, direction, micro_batch in schedule.work(stage)
            for lane in lanes
            if step in steps and direction in lane
        }
        idle = tag("span", kind="idle")
        cells = (tag("div", *(work.get((step, lane), idle) for lane in lanes)) for step in steps)
        rows.append([f"Stage {stage}, IPU {ipu}", *cells])
    note = (
        f"{schedule.kind.capitalize()}: {schedule.micro_batches} micro-batches take {schedule.steps} steps"
        f"{' before each weight update' * schedule.training}, and fill {schedule.filled:.0%} of the places. "
        f"F is a forward pass{' and B a backward pass' * schedule.training}."
    )
    if schedule.steps > MOST_STEPS:
        note += f" These are the first {MOST_STEPS} steps."
    return _section("Schedule", note, table(["Step", *(step + 1 for step in steps)], rows, kind="steps"))


def _layers(profile: Profile) -> Html:
    layers = profile.by_layer()
    full = max((one.weight_bytes + one.result_bytes for one in layers.values()), default=0)
    rows = [
        [
            layer or "(outside any layer)",
            ipu,
            bar([one.weight_bytes, 0, 0, one.result_bytes], full),
            size_of(one.weight_bytes),
            size_of(one.result_bytes),
            f"{(one.weight_bytes + one.result_bytes) / hardware.IPU_BYTES:.1%}",
            f"{one.multiply_adds:,}",
        ]
        for (layer, ipu), one in layers.items()
        if one.weight_bytes or one.result_bytes
    ]
    headings = [
        "Layer",
        "IPU",
        "Size",
        keyed(0, "Weights"),
        keyed(3, "Results"),
        "Of an IPU",
        "Multiply-adds",
    ]
    note = "Results are all the tensors that a layer makes from one micro-batch; not all are alive at once."
    return _section("Memory by layer", note, table(headings, rows, text=(0, 1, 2)))


def _transfers(profile: Profile) -> Html:
    rows = [
        [
            one.name,
            "To the IPUs" if one.to_ipu else "To the host",
            f"{one.dtype} {one.shape}",
            size_of(one.size),
            f"{one.count:,}",
            size_of(one.size * one.count),
        ]
        for one in profile.transfers
    ]
    sent, received = (
        size_of(sum(one.size * one.count for one in profile.transfers if one.to_ipu == to_ipu))
        for to_ipu in (True, False)
    )
    note = f"One call takes {profile.batching}. It sends {sent} and receives {received}, weights aside."
    headings = ["Tensor", "Direction", "Type", "Size", "Times in a call", "In a call"]
    return _section("Host transfers", note, table(headings, rows, text=(0, 1, 2)))
