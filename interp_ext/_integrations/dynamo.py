"""Where compiled code turns the patch on or off, Dynamo runs that step and doesn't trace it."""

import torch

from interp_ext._patch import holds

holds.acquire = torch.compiler.disable(holds.acquire)
holds.release = torch.compiler.disable(holds.release)
holds.release_all = torch.compiler.disable(holds.release_all)
