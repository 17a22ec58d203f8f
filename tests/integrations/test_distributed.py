"""DDP and DTensor, in two gloo processes that talk over loopback."""

import copy
import datetime
import os
import sys

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from support.checks import input_gradient
from support.fused_cases import FusedCase
from support.profiling import kernels_run_by
from support.tensors import random_tensor
from torch import nn

from interp_ext import compat, fused, interpolate, patch, resize

pytestmark = pytest.mark.torch_internals

PROCESSES = 2
IMAGES = random_tensor((4, 5, 6, 8))  # The channels don't divide evenly.
# The same input with other arguments, since DTensor caches what it infers from them.
CALLS = [
    {"size": (9, 5), "mode": "bilinear"},
    {"size": (4, 12), "mode": "bilinear"},
    {"scale_factor": 2},
    {"scale_factor": 0.5, "mode": "bicubic", "antialias": True},
    {"size": 3, "mode": "area"},
]


def check_ddp_step():
    torch.manual_seed(0)
    stock = nn.Sequential(
        nn.Conv2d(5, 4, 1), nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(4, 2, 3)
    )
    parallel = nn.parallel.DistributedDataParallel(copy.deepcopy(stock))

    def step(model, images):
        model(images).square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=0.5).step()

    step(stock, IMAGES)
    with patch():
        assert kernels_run_by(step, parallel, IMAGES.chunk(PROCESSES)[dist.get_rank()]) == "ours"
    torch.testing.assert_close(parallel.module.state_dict(), stock.state_dict())


def check_dtensors():
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.debug import CommDebugMode

    mesh = dist.init_device_mesh("cpu", (PROCESSES,))

    def check(function, placement, options):
        """Returns how many collectives the forward and backward took."""
        expected = F.interpolate(IMAGES, **options)
        gradient = random_tensor(expected.shape, seed=2)
        x, sent = (distribute_tensor(t, mesh, [placement]) for t in (IMAGES, gradient))
        with CommDebugMode() as communication:
            output = function(x.requires_grad_(), **options)
            (received,) = torch.autograd.grad(output, x, sent)
        assert output.grad_fn.name() == "ResizeBackward"
        torch.testing.assert_close(output.full_tensor(), expected)
        stock = input_gradient(lambda x: F.interpolate(x, **options), IMAGES, gradient)
        torch.testing.assert_close(received.full_tensor(), stock)
        return communication.get_total_counts()

    def patched(x, **options):
        with patch():
            return F.interpolate(x, **options)

    for options in CALLS:
        for function in (interpolate, patched):
            for placement in (Shard(0), Shard(1), Replicate()):
                assert check(function, placement, options) == 0
        assert check(interpolate, Shard(2), options) > 0

    x = distribute_tensor(IMAGES, mesh, [Shard(0)])
    out = distribute_tensor(torch.zeros(4, 5, 9, 5), mesh, [Shard(0)])
    with CommDebugMode() as communication:
        outputs = resize(x, (9, 5), out=out), compat.odla.resize(x, 1, 1, 0b0011, out.shape)
    assert communication.get_total_counts() == 0
    for output in outputs:
        torch.testing.assert_close(output.full_tensor(), F.interpolate(IMAGES, **CALLS[0]))

    terms = interpolate(DTensor.from_local(IMAGES, mesh, [Partial()]), **CALLS[0])
    assert terms.placements == (Partial(),)
    torch.testing.assert_close(terms.full_tensor(), PROCESSES * F.interpolate(IMAGES, **CALLS[0]))

    def crop(x):
        return torch.ops.interp_ext.resize(x, [0, -2], [3, 7], region=[-1, 1, 0, 2], fill=5.0)

    sharded = crop(distribute_tensor(IMAGES, mesh, [Shard(3)]))
    assert sharded.placements == (Shard(3),)
    torch.testing.assert_close(sharded.full_tensor(), crop(IMAGES))
    filled_once = crop(DTensor.from_local(IMAGES, mesh, [Partial()])).full_tensor()
    torch.testing.assert_close(filled_once, crop(PROCESSES * IMAGES))


def check_fused_operators():
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

    mesh = dist.init_device_mesh("cpu", (PROCESSES,))
    case = FusedCase(IMAGES.shape, (9, 13))
    x, target = case.input(), case.target()
    target[0, 1:] = -100  # A mean of the shards' means would now be wrong.
    weight, boxes = random_tensor((5,)), random_tensor((4, 5, 4)).cumsum(2) * 5

    def compute(x, target, weight, boxes):
        x = x.detach().requires_grad_()
        stats, largest = fused.softmax_stats(x, target), fused.max(x, (9, 13), crop=(1, 1, 4, 6))
        mean = fused.cross_entropy(x, target, weight, label_smoothing=0.1)
        loss = mean + stats.prob_sum.square().sum() / 1e4 + (stats.nll * largest.values).sum() / 100
        with torch.inference_mode():
            labels = fused.argmax(x, 7)
        mask = fused.threshold(x, (9, 13), boxes=boxes)
        return mean, *stats, *largest, labels, mask, *torch.autograd.grad(loss, x)

    expected = compute(x, target, weight, boxes)
    inputs = [distribute_tensor(x, mesh, [p]) for p in (Shard(0), Shard(1), Shard(2))]
    for logits in [*inputs, DTensor.from_local(x / PROCESSES, mesh, [Partial()])]:
        others = zip((target, weight, boxes), (Shard(0), Replicate(), Shard(0)), strict=True)
        results = compute(logits, *(distribute_tensor(t, mesh, [p]) for t, p in others))
        torch.testing.assert_close(tuple(result.full_tensor() for result in results), expected)


def run_process(rank, rendezvous):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    patience = datetime.timedelta(minutes=3)
    dist.init_process_group("gloo", rendezvous, patience, world_size=PROCESSES, rank=rank)
    check_ddp_step()
    check_dtensors()
    check_fused_operators()
    dist.destroy_process_group()
    # gloo's threads can outlive that, and abort if they free a tensor while Python shuts down.
    os._exit(0)


@pytest.mark.skipif(not dist.is_available(), reason="this torch has no torch.distributed")
def test_a_ddp_step_and_sharded_dtensors_match_one_stock_process(tmp_path):
    # A failed assertion in either process is raised here.
    torch.multiprocessing.spawn(run_process, ((tmp_path / "store").as_uri(),), nprocs=PROCESSES)
