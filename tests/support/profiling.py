"""Whose kernels a call runs, seen without changing how it runs."""

import itertools

import torch

OUR_OP = "interp_ext::resize"


def ops_run_by(function, *arguments):
    with torch.autograd.profiler.profile() as profile:
        function(*arguments)
    return [event.name for event in profile.function_events]


def kernels_run_by(function, *arguments):
    """Whose resizes run: "ours", "torch", "both" or "none"."""
    names = ops_run_by(function, *arguments)
    ours = OUR_OP in names
    stock = any("upsample" in name or "adaptive_avg_pool" in name for name in names)
    return ("both" if stock else "ours") if ours else ("torch" if stock else "none")


def peak_memory_of(function, *arguments):
    """The most bytes of CPU tensors that the call holds at once, its results included."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function(*arguments)
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))
