"""Runs a function as soon as a module has been imported, by whomever."""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast


def call_after_import(name: str, callback: Callable[[], object]) -> None:
    if name in sys.modules:
        callback()
    else:
        _finder.callbacks.setdefault(name, []).append(callback)


class _WatchedLoader:
    """Stands in for a module's loader until the module has run."""

    def __init__(self, loader: Loader, name: str) -> None:
        self._loader, self._name = loader, name

    def __getattr__(self, attribute: str) -> Any:
        # `pkgutil` and `importlib.resources` read a package's files through its loader.
        return getattr(object.__getattribute__(self, "_loader"), attribute)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in _finder.callbacks.pop(self._name, []):
            callback()


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[], object]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        # Only the later finders: an earlier one may be a hook like this one, which is asking us.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.loader:
                spec.loader = cast(Loader, _WatchedLoader(spec.loader, name))
                return spec
        return None


_finder = _Finder()
sys.meta_path.insert(0, _finder)
