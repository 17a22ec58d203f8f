"""FX quantization treats our `interpolate` as it does torch's."""

import pytest
import torch
import torch.nn.functional as F
from support.tensors import random_tensor
from torch import nn

from interp_ext import interpolate

quantize_fx = pytest.importorskip("torch.ao.quantization.quantize_fx")

pytestmark = [
    pytest.mark.torch_internals,
    pytest.mark.filterwarnings("ignore:.*(quantiz|reduce_range)"),
]


class Model(nn.Module):
    def __init__(self, resize, rank, options):
        super().__init__()
        convolution = nn.Conv1d if rank == 3 else nn.Conv2d
        self.before, self.after = convolution(3, 4, 1), convolution(4, 2, 1)
        self.resize, self.options = resize, options

    def forward(self, x):
        return self.after(self.resize(self.before(x), scale_factor=2, **self.options))


def quantize(resize, x, **options):
    """The float model, and the quantized one."""
    torch.manual_seed(0)
    model = Model(resize, x.dim(), options).eval()
    mapping = torch.ao.quantization.get_default_qconfig_mapping(torch.backends.quantized.engine)
    observed = quantize_fx.prepare_fx(model, mapping, (x,))
    observed(x)
    return model, quantize_fx.convert_fx(observed)


def dequantizations(model):
    return [node.target for node in model.graph.nodes].count("dequantize")


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_data_stays_quantized(mode):
    x = random_tensor((1, 3, 5, 6))
    (_, ours), (_, stock) = (quantize(f, x, mode=mode) for f in (interpolate, F.interpolate))
    assert dequantizations(ours) == dequantizations(stock) == 1
    assert torch.equal(ours(x), stock(x))


@pytest.mark.parametrize(
    ("rank", "options"),
    [(3, {}), (3, {"mode": "cubic"}), (4, {"mode": "bicubic"})]
    + [(rank, {"mode": "lanczos", "antialias": True}) for rank in (3, 4)]
    + [(4, {"mode": "bilinear", "antialias": True}), (3, {"mode": "inter-area"})],
    ids=str,
)
def test_modes_that_torch_cannot_run_on_quantized_data(rank, options):
    x = random_tensor((1, 3, 5, 6)[:rank])
    model, quantized = quantize(interpolate, x, **options)
    # Three roundings to 7 or 8 bits, of values that span about 2.
    torch.testing.assert_close(quantized(x), model(x), atol=3 * 2 / 127, rtol=0)
