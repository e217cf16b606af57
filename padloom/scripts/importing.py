"""Imports a local loading script, as `datasets` did before version 4."""

import ast
import importlib
import importlib.util
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash


def copy_script(script: Path, modules_dir: Path) -> tuple[str, str]:
    """The name to import the script by, and a digest of its code and that of the helpers beside it.

    They are copied into a package that is named after the digest. So an edit takes effect at once, two
    scripts' helpers never meet, worker processes can import them, and nothing is written beside the script.
    """
    script = script.absolute()
    sources: dict[Path, str] = {}
    _collect(script, script.parent, sources)
    files = {path.relative_to(script.parent).as_posix(): source for path, source in sorted(sources.items())}
    digest = xxhash.xxh3_64_hexdigest(repr([script.name, files]).encode())
    module_name = re.sub(r"\W", "_", script.stem)
    files = {"__init__.py": ""} | files | {f"{module_name}.py": sources[script]}

    package = modules_dir / f"padloom_script_{digest}"
    if not package.exists():
        modules_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=modules_dir) as folder:
            for name, source in files.items():
                target = Path(folder, "package", name)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(source, encoding="utf-8")
            with suppress(OSError):  # Another process was faster.
                Path(folder, "package").rename(package)
    if str(modules_dir) not in sys.path:
        sys.path.append(str(modules_dir))
    importlib.invalidate_caches()
    return f"{package.name}.{module_name}", digest


@contextmanager
def explaining_imports(script: Path) -> Iterator[None]:
    """The copy of a script lies in no package of the user's."""
    try:
        yield
    except ImportError as error:
        top = (error.name or "").partition(".")[0]
        around = any(folder.name == top for folder in script.parents)
        if not (around or top.startswith("padloom_script_") or "relative import" in str(error)):
            raise
        cause = re.sub(r" from 'padloom_script_.*|padloom_script_\w+", "", str(error))
        raise ImportError(
            f"{script.name} imports the package that it lies in ({cause}), but a loading script runs by itself. Put "
            "what it needs in a module beside it, or install the package (pip install -e) and use its full name."
        ) from None


def _collect(path: Path, root: Path, sources: dict[Path, str]) -> None:
    if path in sources:
        return
    adapter = _Adapter(path, root)
    tree = adapter.visit(ast.parse(path.read_bytes(), str(path)))
    # Unchanged code keeps its text, so that a traceback shows the lines that the user wrote.
    sources[path] = ast.unparse(tree) if adapter.changed else importlib.util.decode_source(path.read_bytes())
    for helper in adapter.helpers:
        _collect(helper, root, sources)


class _Adapter(ast.NodeTransformer):
    """Finds a module's helpers, makes their imports relative, and drops the task templates of `datasets` 2.

    Task templates only described a dataset, and `datasets` 3 removed them.
    """

    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.root = path, root
        self.levels_to_root = len(path.relative_to(root).parts)
        self.helpers: list[Path] = []
        self.changed = False

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        module = node.module or ""
        if module.startswith("datasets.tasks"):
            self.changed = True
            return ast.Pass()
        if not node.level and self._is_helper(module):
            node.level, self.changed = self.levels_to_root, True
        if 0 < node.level <= self.levels_to_root:
            for alias in node.names:
                self._follow(self.path.parents[node.level - 1], f"{module}.{alias.name}")
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.AST] | ast.AST:
        if not any(self._is_helper(alias.name) for alias in node.names):
            return node
        self.changed = True
        statements: list[ast.AST] = []
        for alias in node.names:
            if not self._is_helper(alias.name):
                statements.append(ast.Import([alias]))
                continue
            self._follow(self.root, alias.name)
            outer, _, inner = alias.name.rpartition(".")
            bound = alias.asname or (f"_{inner}_module" if outer else None)
            statements.append(ast.ImportFrom(outer or None, [ast.alias(inner, bound)], self.levels_to_root))
            if outer and not alias.asname:
                statements.append(ast.ImportFrom(None, [ast.alias(outer.split(".")[0])], self.levels_to_root))
        return statements

    def visit_Call(self, node: ast.Call) -> ast.AST:
        keywords = [keyword for keyword in node.keywords if keyword.arg != "task_templates"]
        self.changed |= len(keywords) < len(node.keywords)
        node.keywords = keywords
        return self.generic_visit(node)

    def _is_helper(self, module: str) -> bool:
        """Whether an absolute import means a file beside the script. An installed package comes first."""
        top = module.partition(".")[0]
        for local in (self.root / f"{top}.py", self.root / top / "__init__.py"):
            if local.is_file() and local != self.path and top not in sys.stdlib_module_names:
                spec = importlib.util.find_spec(top)
                return spec is None or "site-packages" not in Path(spec.origin or "").parts
        return False

    def _follow(self, folder: Path, dotted: str) -> None:
        for part in filter(None, dotted.split(".")):
            self.helpers += [p for p in (folder / f"{part}.py", folder / part / "__init__.py") if p.is_file()]
            folder /= part
