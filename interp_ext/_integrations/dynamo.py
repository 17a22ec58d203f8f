"""Where compiled code turns the patch on or off, Dynamo runs that step and doesn't trace it."""

import torch

from interp_ext import _holds

_holds.acquire = torch.compiler.disable(_holds.acquire)
_holds.release = torch.compiler.disable(_holds.release)
_holds.release_all = torch.compiler.disable(_holds.release_all)
