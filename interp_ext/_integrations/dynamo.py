"""What Dynamo is to run, and not trace: the patch's switch, and what needs a GPU or Pillow."""

import torch

from interp_ext import _native, preprocessing
from interp_ext._patch import holds

holds.acquire = torch.compiler.disable(holds.acquire)
holds.release = torch.compiler.disable(holds.release)
holds.release_all = torch.compiler.disable(holds.release_all)
_native.has_cuda_kernels = torch.compiler.assume_constant_result(_native.has_cuda_kernels)
preprocessing._preprocess_eagerly = torch.compiler.disable(preprocessing._preprocess_eagerly)
preprocessing._find_pillow_release = torch.compiler.assume_constant_result(
    preprocessing._find_pillow_release
)
