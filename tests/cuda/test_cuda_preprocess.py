"""What is particular to preprocessing on CUDA. tests/preprocess has the tests of values."""

import warnings

import pytest
import torch
from support import emulation
from support.checks import assert_same_bits
from support.cuda_cases import check_preprocess_calls
from support.processes import call_in_new_process
from support.tensors import random_tensor

from interp_ext import _native, preprocess

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_kernels = pytest.mark.skipif(
    not (emulation.LIBRARY or torch.cuda.is_available()), reason="needs a GPU or `make emulate`"
)
DEVICE = "cpu" if emulation.LIBRARY else "cuda"


def controls():
    return emulation.controls() if emulation.LIBRARY else _native.cuda_controls


def photos(device):
    return [random_tensor((3, *shape), torch.uint8, device=device) for shape in [(40, 30), (9, 70)]]


def batch_of(images, **options):
    return preprocess(images, 12, canvas=(14, 14), offset="center", dtype=torch.uint8, **options)


@needs_kernels
def test_every_variant_is_reached_and_agrees_with_the_cpu():
    reached = check_preprocess_calls(DEVICE, controls())
    assert reached == {name for name in controls().all_variants() if name.startswith("preprocess")}


@needs_kernels
@pytest.mark.parametrize(("count", "launches"), [(1, 3), (32, 3), (256, 10)])
def test_a_batch_takes_few_launches_and_fills_the_device(count, launches):
    photo = torch.empty(3, 1400, 1500, dtype=torch.uint8, device=DEVICE)
    images = [photo[:, : 375 + 4 * i, : 500 + 3 * i] for i in range(count)]
    record = controls().launches_of(lambda: preprocess(images, (224, 224)), dry_run=True)
    assert len(record) == launches
    assert all(launch.blocks >= 132 * count and launch.longest_loop < 16 for launch in record[-2:])


@needs_gpu
def test_a_call_can_be_captured_in_a_graph():
    images, graph = [image.zero_() for image in photos("cuda")], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        batch = batch_of(images)
    for image, source in zip(images, photos("cuda"), strict=True):
        image.copy_(source)
    graph.replay()
    assert_same_bits(batch.cpu(), batch_of(photos("cpu")))


@needs_gpu
def test_out_is_written_and_mixed_devices_are_refused():
    out = torch.zeros(2, 3, 14, 14, dtype=torch.uint8, device="cuda")
    assert_same_bits(batch_of(photos("cuda"), out=out).cpu(), batch_of(photos("cpu")))
    first, second = photos("cpu")
    with pytest.raises(ValueError, match="image 1 is on cuda:0, but image 0 is on cpu"):
        batch_of([first, second.cuda()])
    with pytest.raises(ValueError, match="image 1 is on cuda:0, but arrays and PIL images"):
        batch_of([first.permute(1, 2, 0).numpy(), second.cuda()])


def preprocess_on_a_gpu_without_kernels():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        out = torch.zeros(2, 3, 14, 14, dtype=torch.uint8, device="cuda")
        batches = [batch_of(photos("cuda")), batch_of(photos("cuda"), out=out)]
    for batch in batches:
        assert batch.is_cuda
        assert_same_bits(batch.cpu(), batch_of(photos("cpu")))
    return [str(warning.message) for warning in caught if "interp_ext" in str(warning.message)]


@needs_gpu
def test_a_gpu_without_kernels_goes_by_way_of_the_cpu():
    (warning,) = call_in_new_process(preprocess_on_a_gpu_without_kernels, INTERP_EXT_CUDA="0")
    assert "INTERP_EXT_CUDA" in warning
