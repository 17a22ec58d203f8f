"""NumPy, Pillow and torchvision are optional."""

import sys

from support.processes import call_in_new_process


def preprocess_without_them():
    sys.modules.update(dict.fromkeys(["numpy", "PIL", "torchvision"]))  # Importing one now fails.
    import torch

    import interp_ext

    image = torch.full((3, 9, 12), 51, dtype=torch.uint8)
    batch = interp_ext.preprocess([image], torch.tensor(3), like="pillow", dtype=torch.uint8)
    return [list(batch.shape), batch.unique().tolist(), callable(interp_ext.transforms.fuse)]


def test_tensors_need_only_torch():
    assert call_in_new_process(preprocess_without_them) == [[1, 3, 3, 4], [51], True]
