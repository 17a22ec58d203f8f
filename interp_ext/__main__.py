"""Shows how interp_ext was built, checks it against torch on each device, and times a few calls."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from interp_ext import _build_info, _native, interpolate
from interp_ext._cuda import variant_check

# Lengths in a ratio of a power of two, on which every build of torch agrees with itself.
CALLS: dict[str, tuple[tuple[int, ...], torch.dtype, dict[str, Any]]] = {
    "nearest, 2x": ((2, 64, 64, 64), torch.float32, {"scale_factor": 2}),
    "bilinear, 4x": ((2, 21, 64, 64), torch.float32, {"scale_factor": 4, "mode": "bilinear"}),
    "bicubic, 2x": ((2, 3, 256, 256), torch.float32, {"scale_factor": 2, "mode": "bicubic"}),
    "trilinear, 2x": ((1, 8, 32, 32, 32), torch.float32, {"scale_factor": 2, "mode": "trilinear"}),
    "area, 1/4": ((2, 3, 512, 512), torch.float32, {"scale_factor": 0.25, "mode": "area"}),
    "uint8 antialias, 1/4": (
        (1, 3, 1024, 1024),
        torch.uint8,
        {"scale_factor": 0.25, "mode": "bilinear", "antialias": True},
    ),
}
ROW = "  {:<22}{:<10}{:<8}{:>12}{:>12}{:>10}"

Call = Callable[[], Any]


def describe_build() -> dict[str, object]:
    return {
        "location": sys.modules["interp_ext"].__path__[0],
        "torch": ", ".join(filter(None, [_build_info.TORCH_VERSION, _build_info.TORCH_NOTE])),
        "instruction set": _native.instruction_sets()[0],
        "threads": torch.get_num_threads(),
        "CUDA": ", ".join(_build_info.CUDA_ARCHITECTURES) or f"none: {_build_info.NO_CUDA_REASON}",
    }


def calls_by_phase(
    resize: Callable[..., torch.Tensor], x: torch.Tensor, options: dict[str, Any]
) -> dict[str, Call]:
    calls: dict[str, Call] = {"forward": partial(resize, x, **options)}
    if x.is_floating_point():
        leaf = x.clone().requires_grad_()
        output = resize(leaf, **options)
        gradient = torch.rand(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
        calls["backward"] = lambda: torch.autograd.grad(output, leaf, gradient, True)[0]
    return calls


def best_seconds(call: Call, device: torch.device, repeats: int = 9) -> float:
    def now() -> float:
        torch.get_device_module(device).synchronize(device)
        return time.perf_counter()

    def once() -> float:
        start = now()
        call()
        return now() - start

    return min(once() for _ in range(repeats))


def timings(ours: Call, stock: Call, device: torch.device) -> list[str]:
    our_time = best_seconds(ours, device)
    try:
        stock_time = best_seconds(stock, device)
    except RuntimeError:  # torch filters bytes on the CPU only.
        return ["refuses", f"{our_time * 1e3:.3f} ms", ""]
    return [
        f"{stock_time * 1e3:.3f} ms",
        f"{our_time * 1e3:.3f} ms",
        f"{stock_time / our_time:.1f}x",
    ]


def check(device: torch.device) -> bool:
    """Prints a row for each call, and returns whether all agree with torch's results on the CPU."""
    print(ROW.format("call", "phase", "check", "torch", "interp_ext", "speed-up"))
    verdicts = []
    for name, (shape, dtype, options) in CALLS.items():
        x = (torch.rand(shape) * (256 if dtype == torch.uint8 else 1)).to(dtype)
        expected = calls_by_phase(F.interpolate, x, options)
        stock = calls_by_phase(F.interpolate, x.to(device), options)
        for phase, ours in calls_by_phase(interpolate, x.to(device), options).items():
            verdicts.append(torch.allclose(ours().cpu(), expected[phase](), atol=1e-5))
            verdict = "ok" if verdicts[-1] else "WRONG"
            print(ROW.format(name, phase, verdict, *timings(ours, stock[phase], device)))
    return all(verdicts)


def check_variants(gpu: torch.device) -> bool:
    """Prints what went wrong, if anything. Returns whether all agree with the CPU."""
    controls = _native.cuda_controls
    trials = variant_check.solve_on_cpu()
    faults, reached = variant_check.repeat_on(gpu, trials, controls)
    for fault in faults:
        print(f"  {fault}")
    print(
        f"  {len(trials)} calls reached {len(reached)} of the kernels' "
        f"{len(controls.all_variants())} variants. Compared with the CPU: "
        f"{f'{len(faults)} WRONG' if faults else 'ok'}\n"
    )
    return not faults


def main() -> int:
    for name, value in describe_build().items():
        print(f"{name + ':':<17}{value}")
    devices = {torch.device("cpu"): "CPU"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        devices[torch.device("cuda", index)] = f"cuda:{index}, {torch.cuda.get_device_name(index)}"
    passed = True
    for device, title in devices.items():
        print(f"\n{title}")
        if not _native.has_kernels(torch.empty(0, device=device)):
            print("  No kernels for this device: interpolate hands its tensors to torch.")
        elif device.type == "cuda" and not check_variants(device):
            passed = False  # And it may be too broken to time.
        else:
            passed &= check(device)
    print("\nAll checks passed." if passed else "\nFAILED: some results are wrong.")
    return 0 if passed else 1


if __name__ == "__main__":
    argparse.ArgumentParser("python -m interp_ext", description=__doc__).parse_args()
    sys.exit(main())
