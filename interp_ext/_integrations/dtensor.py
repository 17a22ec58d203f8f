"""A DTensor that is sharded along axes that are not resized needs no communication."""

from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from interp_ext._integrations.schema import RESIZE, bind, split_axes
from interp_ext._losses import losing_on_error


def _shardings(*args: Any, **kwargs: Any) -> list[tuple[list[Placement], list[Placement]]]:
    call = bind(*args, **kwargs)
    kept: list[Placement] = [Replicate()]
    with losing_on_error("DTensor"):
        spec = call["input"]
        resized = split_axes(call, spec.ndim)
        kept += [Shard(dim) for dim in range(spec.ndim) if dim not in resized]
        if spec.tensor_meta.dtype.is_floating_point and call["fill"] == 0:
            kept += [Partial("sum"), Partial("avg")]  # The resize is linear.
    return [([placement], [placement]) for placement in kept]


# Left to itself, torch would key its cache of output shapes on the input alone. The rule would
# then give wrong shapes, so it is registered only once the remedy is at hand.
_schema_infos = DTensor._op_dispatcher.sharding_propagator.op_to_schema_info
_keyed_on_every_argument = RuntimeSchemaInfo(1)
register_sharding(RESIZE)(_shardings)
_schema_infos[RESIZE] = _keyed_on_every_argument
