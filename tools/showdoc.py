"""Document the public definitions of a cell from its source, so signatures read as written."""

import ast
import copy
import re
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.ClassDef


def _markdown(docstring: str) -> str:
    # NumPy's sections become bold lines, and its lists of parameters become definition lists.
    parts = docstring.split("`")
    parts[::2] = [re.sub(r"([<$*@\\])", r"\\\1", prose) for prose in parts[::2]]
    head, *sections = re.split(r"^(\w[\w ]*)\n-{3,}$", "`".join(parts), flags=re.M)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        head += f"**{title}**\n\n" + re.sub(r"^(\S.*)\n {4}(?=\S)", r"\n\1\n:   ", body, flags=re.M)
    return head


def _is_property(node: ast.FunctionDef) -> bool:
    return any(ast.unparse(decorator).endswith("property") for decorator in node.decorator_list)


def _signature(node: Definition) -> str:
    if isinstance(node, ast.FunctionDef) and node.returns and _is_property(node):
        return f"{node.name}: {ast.unparse(node.returns)}"
    stub = copy.copy(node)
    stub.decorator_list, stub.body = [], []
    if isinstance(node, ast.ClassDef):
        stub.body = [
            child for child in node.body if isinstance(child, ast.AnnAssign) and child.simple
        ]
        for child in node.body:
            if isinstance(child, ast.FunctionDef) and child.name == "__init__":
                arguments = ast.unparse(child.args).removeprefix("self").removeprefix(", ")
                return f"class {node.name}({arguments})"
    return ast.unparse(stub).removesuffix(":")


def _entries(nodes: list[ast.stmt], owner: str = "") -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Definition) and not node.name.startswith("_"):
            title = f"{'####' if owner else '###'} `{owner}{node.name}` {{#tk-{owner}{node.name}}}"
            prose = _markdown(ast.get_docstring(node) or "")
            yield f"{title}\n\n```python\n{_signature(node)}\n```\n\n{prose}"
            if isinstance(node, ast.ClassDef):
                yield from _entries(node.body, f"{node.name}.")


def entries(source: str) -> str:
    """Return Markdown for the public functions, classes and methods that `source` defines."""
    return "\n\n".join(_entries(ast.parse(source).body))


def caption(source: str) -> str:
    """Say in a few words what `source` holds."""
    nodes = ast.parse(source).body
    if names := [f"<code>{node.name}</code>" for node in nodes if isinstance(node, Definition)]:
        return f"Source of {', '.join(names)}"
    has_imports = any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)
    return "Imports and constants" if has_imports else "Constants"
