"""The cache key: a digest of everything that decides a build's rows, and of nothing else."""

import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import datasets
import xxhash
from datasets.fingerprint import Hasher

PACKAGE = Path(__file__).parents[1]
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def cache_key(builder_class: type, options: Mapping[str, Any], contents: object) -> str:
    """Digest the `datasets` version, our code, a builder's own code, its options and its files' digests."""
    hasher = xxhash.xxh3_128(f"{datasets.__version__} {builder_class.__name__} {_package_digest()}".encode())
    module = sys.modules[builder_class.__module__]
    hasher.update(_source(module))
    if module.__package__ != PACKAGE.name:
        hasher.update(repr(list(_describe_module(module, set()))).encode())
    hasher.update(repr(list(_describe([options, contents], set()))).encode())
    return hasher.hexdigest()


@functools.cache
def _package_digest() -> str:
    return xxhash.xxh3_128_hexdigest(b"\0".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))))


def _describe(value: Any, seen: set[int]) -> Iterator[object]:
    """Flatten a value to things with a stable `repr`.

    Pickle names an importable function and leaves out its body, so the user's own functions and classes
    are followed here: their code, defaults, closures and the globals that they read.
    """
    if value is None or type(value) in (bool, int, float, str, bytes):
        yield value
    elif isinstance(value, Mapping):
        yield from _describe(list(value.items()), seen)
    elif isinstance(value, list | tuple | set | frozenset):
        yield ("items", len(value))
        for item in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
            yield from _describe(item, seen)
    elif isinstance(value, CodeType):
        yield from _describe([value.co_code, value.co_consts, value.co_names], seen)
    elif isinstance(value, functools.partial):
        yield from _describe([value.func, value.args, value.keywords], seen)
    elif isinstance(value, MethodType):
        yield from _describe([value.__func__, value.__self__], seen)
    elif isinstance(value, ModuleType):
        yield from _describe_module(value, seen)
    elif callable(value) and "__wrapped__" in getattr(value, "__dict__", ()) and not inspect.isfunction(value):
        yield from _describe(_own(vars(value)) | {"wrapped": value.__wrapped__}, seen)
    elif isinstance(value, property | functools.cached_property):
        yield from _describe(value.fget if isinstance(value, property) else value.func, seen)
    elif isinstance(value, FunctionType | type):
        yield value.__qualname__
        module = sys.modules.get(value.__module__)
        if id(value) not in seen:
            seen.add(id(value))
            yield from _describe(_insides(value) if _is_users(module) else [module, _closure(value)], seen)
    elif id(value) not in seen:
        yield Hasher.hash(value)
        if _is_users(sys.modules.get(type(value).__module__)):
            seen.add(id(value))
            yield from _describe([type(value), getattr(value, "__dict__", None)], seen)


def _describe_module(module: ModuleType, seen: set[int]) -> Iterator[object]:
    """An installed module by its version. The user's own by its source, with those of theirs that it imports."""
    yield module.__name__, _version(module)
    if _is_users(module) and not module.__name__.startswith(f"{PACKAGE.name}.") and id(module) not in seen:
        seen.add(id(module))
        yield _source(module)
        for member in list(vars(module).values()):
            if isinstance(member, ModuleType | FunctionType | type):
                home = inspect.getmodule(member)
                yield from _describe_module(home, seen) if home and home is not module else ()


def _source(module: ModuleType) -> bytes:
    path = Path(getattr(module, "__file__", None) or "")
    return path.read_bytes() if path.is_file() else b""


def _insides(value: FunctionType | type) -> list[object]:
    if isinstance(value, type):
        members = {name: getattr(member, "__func__", member) for name, member in vars(value).items()}
        return [_own(members), value.__bases__]
    read = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
    return [value.__code__, value.__defaults__, value.__kwdefaults__, _closure(value), read, _own(vars(value))]


def _own(members: Mapping[str, Any]) -> dict[str, Any]:
    """The functions, and all other attributes but those that Python itself keeps."""
    return {name: m for name, m in members.items() if inspect.isfunction(m) or not name.startswith(("__", "_abc_"))}


def _closure(value: FunctionType | type) -> list[object]:
    return [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(module: ModuleType | None) -> bool:
    """Whether a module can change without a new release of anything."""
    if module is None or module.__name__ == "__main__":
        return True
    return not (getattr(module, "__file__", None) or INSTALLED[0]).startswith(INSTALLED)


def _version(module: ModuleType) -> str:
    return str(getattr(sys.modules.get(module.__name__.partition(".")[0]), "__version__", ""))
