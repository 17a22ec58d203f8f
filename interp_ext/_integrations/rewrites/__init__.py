"""In graphs that Inductor compiles, turns a resize and its readers into fused ops.

This works on the graph as it was captured, where a cross-entropy is still one call and has no
backward yet. The old calls stay in the graph. They supply each result's shape, dtype and strides,
and as nothing reads their values any more, the compiler drops them.
"""

import functools
from typing import Any

import torch
from torch._inductor import compile_fx, config
from torch.fx import GraphModule, Node

from interp_ext._integrations.rewrites import chains, readers
from interp_ext._integrations.rewrites.chains import Chain
from interp_ext._integrations.rewrites.nodes import asks_for_metadata
from interp_ext._losses import losing_on_error

aten = torch.ops.aten


def fuse_readers(model: GraphModule) -> None:
    fused: set[Node] = set()
    for node in list(model.graph.nodes):
        chain = None if node in fused else chains.start_at(node)
        if chain and (found := _find_readers(chain)):
            _rewrite(chain, found)
            fused.update(step for reader in found for step in reader.chain.path)
    if fused:
        model.recompile()


def _find_readers(chain: Chain) -> list[readers.Reader] | None:
    """All that read the chain's tensor, or None if one of them can't be fused or writes to it."""
    found = []
    for user in chain.end.users:
        if asks_for_metadata(user):
            continue
        if reader := readers.match(chain, user):
            found.append(reader)
            continue
        longer = chains.extend(chain, user)
        later = _find_readers(longer) if longer else None
        if later is None:
            return None
        found += later
    return found


def _rewrite(chain: Chain, found: list[readers.Reader]) -> None:
    graph = chain.end.graph
    # The input may be written to before a reader runs. If it isn't, Inductor removes this copy.
    with graph.inserting_before(chain.end):
        input = graph.call_function(aten.clone.default, (chain.first.input,))
    replacements = {}
    for reader in found:
        with graph.inserting_before(reader.node.next):
            results = reader.emit(reader.chain.emit_arguments(input))
        for old, result in results.items():
            with graph.inserting_before(max(old, result).next):
                empty = graph.call_function(aten.empty_like.default, (old,))
                shaped = graph.call_function(aten.reshape_as.default, (result, old))
                new = graph.call_function(aten.copy_.default, (empty, shaped))
            replacements[old] = new
    # Last, so that an error above leaves a graph that still computes what it did.
    for old, new in replacements.items():
        for user in [user for user in old.users if user not in new.all_input_nodes]:
            user.replace_input_with(old, new)


def _restore_examples(original: GraphModule, copy: GraphModule) -> None:
    """With `freezing`, older torches go on with a copy of the graph that has no example values."""
    olds, news = original.graph.nodes, copy.graph.nodes
    if copy is original or [x.target for x in olds] != [x.target for x in news]:
        return
    if any(map(chains.start_at, olds)):
        for old, new in zip(olds, news, strict=True):
            new.meta = old.meta | new.meta


_run_passes = compile_fx.pre_grad_passes  # type: ignore[attr-defined]


# The public hook, `pre_grad_custom_pass`, is the user's, and is in the cache key of every graph.
@functools.wraps(_run_passes)
def _run_passes_and_ours(gm: GraphModule, *args: Any, **kwargs: Any) -> GraphModule:
    model = _run_passes(gm, *args, **kwargs)
    with losing_on_error("graph rewrites"):
        if config.pattern_matcher:
            _restore_examples(gm, model)
            fuse_readers(model)
    return model


compile_fx.pre_grad_passes = _run_passes_and_ours  # type: ignore[attr-defined]
