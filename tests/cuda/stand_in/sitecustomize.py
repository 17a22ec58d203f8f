"""Has the CPU do the work of runtime.cpp's GPUs. Python imports this at the start of each process.

Each of torch's CUDA kernels is replaced by its CPU kernel, on the same memory. Each of our ops
first runs as it would on a GPU, up to its launches, and is then given the CPU's values.
"""

import atexit
import functools
import re
import sys
import time
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

# These launch nothing, so torch's own code for CUDA does.
LAUNCH_FREE = r"aten::(empty|empty_strided|resize_|set_|is_set_to|record_stream)(\.|$)"
MAY_MIX_DEVICES = r"aten::(copy_|index|_index_put_impl_)(\.|$)"

libraries = []  # Their kernels last as long as they do.
tape = []  # What the latest graph does.


def on_host(tensor):
    """The same memory as a CPU tensor."""
    if not tensor.is_cuda:
        return tensor
    storage = tensor.untyped_storage()
    if storage.nbytes() == 0:  # It may be an `out`, which must be free to grow.
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    same = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), torch.device("cpu"), storage.nbytes()
    )
    view = torch.empty(0, dtype=tensor.dtype)
    view.set_(same, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def fill(target, source):
    if target.shape != source.shape:
        target.resize_(source.shape)
    on_host(target).copy_(source)
    return target


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def compute(op, arguments, results=None):
    """`op`'s results, on the GPU: in `results` if they are given."""
    tensors = tensors_in(arguments)
    devices = {tensor.device for tensor in tensors if tensor.is_cuda or tensor.dim()}
    if len(devices) > 1 and not re.match(MAY_MIX_DEVICES, op.name()):
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {devices}")
    device = next((device for device in devices if device.type == "cuda"), "cuda")
    originals = {}

    def for_cpu(value):
        if isinstance(value, torch.Tensor):
            originals[id(view := on_host(value))] = value
            return view
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return None if isinstance(value, torch.Generator) else value

    def for_gpu(answer):
        if (original := originals.get(id(answer))) is not None:
            return original if original.shape == answer.shape else fill(original, answer)
        shape, strides = answer.shape, answer.stride()
        return fill(torch.empty_strided(shape, strides, dtype=answer.dtype, device=device), answer)

    args, kwargs = tree_map(for_cpu, arguments)
    answers = op(*args, **kwargs)
    if results is None:
        return tree_map_only(torch.Tensor, for_gpu, answers)
    for result, answer in zip(tensors_in(results), tensors_in(answers), strict=True):
        fill(result, answer)
    return results


def work(op, arguments, results=None):
    results = compute(op, arguments, results)
    if torch.cuda.is_current_stream_capturing():
        tape.append(functools.partial(compute, op, arguments, results))
    else:
        torch.cuda.current_stream().synchronize()  # Raises a sticky error, as any launch would.
    return results


def run_torchs(op, _keys, *args, **kwargs):
    return work(op, (args, kwargs))


def run_ours(op, kernel, keys, *args, **kwargs):
    results = kernel.call_boxed(keys, *args, **kwargs)
    # Without kernels, those results came from torch's ops, and are to be tested as they are.
    has_kernels = sys.modules["interp_ext._native"].has_kernels(tensors_in(args)[0])
    return work(op, (args, kwargs), results) if has_kernels else results


def replace_kernels():
    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
    names = {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), "aten::copy_"}
    for namespace in ("aten", "interp_ext"):
        libraries.append(library := torch.library.Library(namespace, "IMPL"))
        for name in (name for name in names if name.startswith(f"{namespace}::")):
            packet, _, overload = name.removeprefix(f"{namespace}::").partition(".")
            op = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
            if namespace == "interp_ext":
                kernel = functools.partial(run_ours, op, torch.library.get_kernel(op, "CUDA"))
            elif op.is_view or re.match(LAUNCH_FREE, name):
                continue
            else:
                kernel = functools.partial(run_torchs, op)
            library.impl(op, kernel, "CUDA", with_keyset=True)


class Graph(torch.cuda.CUDAGraph):
    def capture_end(self):
        super().capture_end()
        self.steps, tape[:] = [*tape], []

    def replay(self):
        for step in self.steps:
            step()


torch.backends.cudnn.enabled = False
torch.cuda.CUDAGraph = Graph
torch.compile = functools.partial(torch.compile, backend="aot_eager")  # Triton needs a real GPU.
torch.cuda._sleep = lambda cycles: time.sleep(cycles / 2e9)
# An autograd thread that still wants the GIL when Python ends would abort the process.
atexit.register(time.sleep, 0.3)
torch.cuda._lazy_call(replace_kernels)
