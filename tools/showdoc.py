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


def _signature(node: Definition) -> str:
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
            title = f"{'####' if owner else '###'} `{owner}{node.name}`"
            prose = _markdown(ast.get_docstring(node) or "")
            yield f"{title}\n\n```python\n{_signature(node)}\n```\n\n{prose}"
            if isinstance(node, ast.ClassDef):
                yield from _entries(node.body, f"{node.name}.")


def entries(source: str) -> str:
    """Return Markdown for the public functions, classes and methods that `source` defines."""
    return "\n\n".join(_entries(ast.parse(source).body))
