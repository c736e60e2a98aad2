"""Finds the source files behind a user's function, and makes them importable where they are not."""

import ast
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from raydenoise.core.functions import is_installed


class Source(NamedTuple):
    path: str
    code: bytes


def sources_behind(module: ModuleType | None) -> dict[str, Source]:
    """A module, and all that it imports from its own folder, inside functions too.

    Installed packages are for the workers to have.
    """
    file = getattr(module, "__file__", None) or ""
    if not module or not file.endswith(".py") or is_installed(file):
        return {}
    path = Path(file).absolute()
    depth = module.__name__.count(".") + (path.name == "__init__.py")
    root = path.parents[min(depth, len(path.parents) - 1)]
    found: dict[str, Source] = {}
    wanted = [module.__name__]
    while wanted:
        name = wanted.pop()
        if name in found or name.partition(".")[0] in ("", "raydenoise"):
            continue
        if source := _read(path) if name == module.__name__ else _find(root, name):
            found[name] = source
            wanted += [name.rpartition(".")[0], *_imports(name, source)]
    # A package needs no __init__.py.
    for name in list(found):
        while name := name.rpartition(".")[0]:
            found.setdefault(name, Source(str(root.joinpath(*name.split("."), "__init__.py")), b""))
    found.pop("__main__", None)
    return found


def install(sources: Mapping[str, Source]) -> None:
    """On a worker. Nothing is written to its disk."""
    for name, source in sources.items():
        if _IMPORTER.sources.get(name, source) != source:
            sys.modules.pop(name, None)
    _IMPORTER.sources.update(sources)
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)


def _read(path: Path) -> Source | None:
    return Source(str(path), path.read_bytes()) if path.is_file() else None


def _find(root: Path, name: str) -> Source | None:
    place = root.joinpath(*name.split("."))
    source = _read(place / "__init__.py") or _read(place.with_suffix(".py"))
    # A file that merely shares its name with a library in use must not replace that library.
    loaded = sys.modules.get(name)
    if source and loaded and Path(getattr(loaded, "__file__", None) or "") != Path(source.path):
        return None
    return source


def _imports(name: str, source: Source) -> Iterator[str]:
    package = name if Path(source.path).name == "__init__.py" else name.rpartition(".")[0]
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source.code)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


class _Importer(SourceLoader):
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name in self.sources else None

    def get_filename(self, fullname: str) -> str:
        return self.sources[fullname].path

    def get_data(self, path: str) -> bytes:
        for source in self.sources.values():
            if source.path == path:
                return source.code
        return Path(path).read_bytes()


_IMPORTER = _Importer()
