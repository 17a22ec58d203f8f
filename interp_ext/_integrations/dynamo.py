"""What Dynamo is to run, and not trace: turning the patch on or off, and asking about a GPU."""

import torch

from interp_ext import _native
from interp_ext._patch import holds

holds.acquire = torch.compiler.disable(holds.acquire)
holds.release = torch.compiler.disable(holds.release)
holds.release_all = torch.compiler.disable(holds.release_all)
_native.has_cuda_kernels = torch.compiler.assume_constant_result(_native.has_cuda_kernels)
