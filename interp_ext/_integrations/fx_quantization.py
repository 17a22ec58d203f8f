"""FX quantization keeps data quantized through our `interpolate`, as it does through torch's."""

import copy
from typing import Any

from torch.ao.quantization.backend_config import BackendConfig, BackendPatternConfig
from torch.ao.quantization.fx import _lower_to_native_backend
from torch.fx import Node

from interp_ext import _stock
from interp_ext.functional import interpolate

_set_config = BackendConfig.set_backend_pattern_config
_is_copy_node = _lower_to_native_backend.is_copy_node


def _set_config_for_ours_too(self: BackendConfig, config: BackendPatternConfig) -> BackendConfig:
    if config.pattern is _stock.shared:
        _set_config(self, copy.copy(config).set_pattern(interpolate))
    return _set_config(self, config)


def _is_copy_node_or_ours(node: Node, *args: Any, **kwargs: Any) -> Any:
    if node.target is interpolate:
        node = Node(node.graph, node.name, node.op, _stock.shared, (), {})
    return _is_copy_node(node, *args, **kwargs)


BackendConfig.set_backend_pattern_config = _set_config_for_ours_too  # type: ignore[method-assign]
_lower_to_native_backend.is_copy_node = _is_copy_node_or_ours
