"""`interp_ext.Upsample` goes wherever `nn.Upsample` does."""

import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from support.profiling import kernels_run_by
from support.tensors import random_tensor
from torch import nn

from interp_ext import Upsample

pytestmark = pytest.mark.torch_internals

OPTIONS = [
    {"size": 7},
    {"size": (4, 9), "mode": "bilinear", "align_corners": True},
    {"scale_factor": 2, "mode": "nearest-exact"},
    {"scale_factor": (1.3, 0.7), "mode": "bilinear", "recompute_scale_factor": True},
    {"scale_factor": 0.5, "mode": "bicubic", "antialias": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_it_equals_torch_also_when_pickled(options, device):
    layer, x = Upsample(**options), random_tensor((2, 3, 9, 11), device=device)
    for version in (layer, pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(version(x), F.interpolate(x, **options))
    assert kernels_run_by(layer, x) == "ours"


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_it_equals_torch_when_scripted(options, device):
    layer, x = Upsample(**options), random_tensor((2, 3, 9, 11), device=device)
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(layer), saved)
    scripted = torch.jit.load(io.BytesIO(saved.getvalue()))
    torch.testing.assert_close(scripted(x), F.interpolate(x, **options))


def test_it_looks_like_torchs_layer():
    layer = Upsample(None, 2, "bilinear")
    assert isinstance(layer, nn.Upsample)
    assert repr(layer) == repr(nn.Upsample(None, 2, "bilinear"))
    assert repr(Upsample(3, mode="bicubic", antialias=True)).endswith("'bicubic', antialias=True)")
    assert not layer.state_dict()


def test_feature_extraction_names_it_as_torchs_layer():
    extraction = pytest.importorskip("torchvision.models.feature_extraction")
    ours, stock = (nn.Sequential(layer(7), nn.ReLU()) for layer in (Upsample, nn.Upsample))
    assert extraction.get_graph_node_names(ours) == extraction.get_graph_node_names(stock)
    extractor, x = extraction.create_feature_extractor(ours, ["0"]), random_tensor((1, 2, 3, 4))
    assert torch.equal(extractor(x)["0"], stock[0](x))
    assert kernels_run_by(extractor, x) == "ours"


def test_it_compiles_with_dynamic_shapes(device):
    torch.compiler.reset()
    layer = Upsample(scale_factor=1.5, mode="bicubic", antialias=True)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    first, second = (torch.rand(2, 3, *size, device=device) for size in [(5, 7), (12, 9)])
    assert torch.equal(compiled(first), layer(first))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(compiled(second), layer(second))
