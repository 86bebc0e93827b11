"""Run the notebooks, and write each with its outputs as a page for Quarto.

    python tools/pages.py FOLDER [PATTERN ...]

FOLDER receives a copy of `nbs/` in which pages replace the notebooks. Patterns, such as `course/*`,
choose which notebooks run; the others are written without outputs. `README.md` is rewritten from
`nbs/index.ipynb`. A notebook that fails, or a solution in a lesson that does, fails the build.
"""

import json
import multiprocessing
import os
import re
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fnmatch import fnmatch
from importlib.resources import files
from itertools import groupby
from pathlib import Path

from execnb.shell import CaptureShell, format_exc
from nbdev.process import NBProcessor
from showdoc import caption, entries

ROOT = Path(__file__).resolve().parents[1]
PRELOADED = ["execnb.shell", "nbdev.process", "thermokin.inference.fitting", "xarray"]
SOLUTION = re.compile(r"<details>.*?```python\n(.*?)```.*?</details>", re.S)
NOTEBOOK_LINK = re.compile(r"(\]\((?!\w+:)[^)\s]*)\.ipynb\b")
STILL = "*A still of the dashboard's figures. In JupyterLab it has controls, and they move.*"


def fenced(text: str, language: str = "") -> str:
    """Return a block of code, in a fence longer than any that it holds."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def plot(figure) -> str:
    """Return a figure as data, for `plots.html` to draw with the site's one copy of plotly.js."""
    data = figure.to_json().replace("<", r"\u003c")
    return fenced(
        f'<div class="plot"><script type="application/json">{data}</script></div>', "{=html}"
    )


def still(dashboard) -> str:
    """Return what a dashboard shows, without the widgets, which need a kernel."""
    summary = fenced(f"<p>{dashboard.wait().summary.value}</p>", "{=html}")
    return "\n\n".join(
        ["::: {.still}", STILL, summary, *map(plot, dashboard.figures.values()), ":::"]
    )


def shown(output: dict, plain: bool) -> str:
    """Return one output of a cell as Markdown."""
    data = {kind: "".join(value) for kind, value in output.get("data", {}).items()}
    if "text/markdown" in data:
        return data["text/markdown"]
    if "text/html" in data and not plain:
        return fenced(f'<div class="output">{data["text/html"]}</div>', "{=html}")
    text = data.get("text/plain") or "".join(output.get("text", ""))
    return fenced(text, "text" if plain else "{.output}") if text.strip() else ""


def new_shell() -> CaptureShell:
    """Return a shell that shows figures and dashboards as Markdown."""
    from plotly.basedatatypes import BaseFigure

    del BaseFigure._ipython_display_, BaseFigure._repr_mimebundle_, BaseFigure._repr_html_
    BaseFigure._repr_markdown_ = plot
    shell = CaptureShell(mpl_format=None)
    markdown = shell.display_formatter.formatters["text/markdown"]
    markdown.for_type_by_name("thermokin.dashboards.base", "Dashboard", still)
    shell.display_formatter.active_types = ["text/plain", "text/html", "text/markdown"]
    shell.display_formatter.mimebundle_formatter.enabled = False
    return shell


def outputs(shell: CaptureShell, source: str) -> list[dict]:
    """Run `source`, and return what it shows."""
    found = shell.run(source)
    if shell.exc:
        raise RuntimeError(f"this cell failed:\n{source}\n\n{''.join(format_exc(shell.exc))}")
    return [output for output in found if output.get("name") != "stderr"]


def code_block(cell, results: list[dict], plain: bool) -> str:
    """Return a code cell as Markdown. Exported code is documented, and its source is folded."""
    marks, source = cell.directives_, cell.source.strip()
    if marks.keys() & {"hide", "default_exp"} or source in ("", "# Your answer"):
        return ""
    if marks.keys() & {"export", "exports", "exporti"}:
        summary = f'<details class="source"><summary>{caption(source)}</summary>'
        return f"{entries(source)}\n\n{summary}\n\n{fenced(source, 'python')}\n\n</details>"
    parts = [] if marks.get("echo") == "false" else [fenced(source, "python")]
    return "\n\n".join(parts + [shown(output, plain) for output in results])


def convert(path: Path, run: bool) -> tuple[str, str]:
    """Return a notebook as Markdown, with rich outputs and with plain ones."""
    os.chdir(path.parent)
    shell, rich, plain = run and new_shell(), [], []
    for cell in NBProcessor(path).nb.cells:
        if cell.cell_type == "code":
            skipped = "notest" in cell.directives_ or cell.directives_.get("eval") == "false"
            results = outputs(shell, cell.source) if shell and not skipped else []
            rich.append(code_block(cell, results, False))
            plain.append(code_block(cell, results, True))
        else:
            for solution in SOLUTION.findall(cell.source) if shell else ():
                outputs(shell, solution)
            # Browsers leave no space round a function's name in MathML.
            rich.append(re.sub(r"\\(ln|log|exp) (?=[\w\\])", r"\\,\\\1\\,", cell.source))
            plain.append(cell.source)
    return "\n\n".join(filter(None, rich)) + "\n", "\n\n".join(filter(None, plain)) + "\n"


def write_page(path: Path, markdown: str, order: int) -> tuple[str, str]:
    """Write a page whose title and `> summary` come from the top of `markdown`, and return them."""
    top = re.match(r"# (.*)\n+(?:> (.*)\n)?", markdown)
    if not top:
        raise RuntimeError("a notebook must begin with its title, as in `# Title`.")
    front = {"title": top[1], "subtitle": top[2] or "", "order": order}
    header = "".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in front.items()
    )
    body = NOTEBOOK_LINK.sub(r"\1.qmd", markdown[top.end() :])
    path.with_suffix(".qmd").write_text(f"---\n{header}---\n{body}", encoding="utf-8")
    return top[1], top[2] or ""


def reference(titles: dict[Path, tuple[str, str]]) -> str:
    """Return the page that lists the source notebooks, and the public names in each."""
    stub = (ROOT / "thermokin" / "__init__.pyi").read_text(encoding="utf-8")
    public = {}
    for module, name in re.findall(r"^from \.(\S+) import (\w+)", stub, re.M):
        public.setdefault(module.replace(".", "/"), []).append(name)
    lines = ["# Reference", "> The source notebooks, from which every module is exported", ""]
    paths = sorted(titles, key=lambda path: (path.parent, path.name))
    for package, members in groupby(paths, lambda path: path.parent.name):
        lines += [
            "",
            f"## {package or 'thermokin'}",
            "",
            "| Page | About | Public names |",
            "|--|----|---|",
        ]
        for path in members:
            page, (title, summary) = path.with_suffix("").as_posix(), titles[path]
            names = (f"[`tk.{n}`]({page}.qmd#tk-{n})" for n in public.get(page, ()))
            lines.append(f"| [{title}]({page}.qmd) | {summary} | {', '.join(names)} |")
    return "\n".join(lines) + "\n"


def main(folder: Path, patterns: list[str]) -> int:
    """Build the pages in `folder`, and return the exit code."""
    site = shutil.copytree(ROOT / "nbs", folder / "nbs", ignore=shutil.ignore_patterns(".*"))
    shutil.copytree(ROOT / "benchmarks" / "results", folder / "benchmarks" / "results")
    shutil.copy(str(files("plotly") / "package_data" / "plotly.min.js"), site)
    notebooks = sorted(site.rglob("*.ipynb"))
    index = (site / "index.ipynb").read_text("utf-8")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    titles, failed = {}, []

    def build(path: Path) -> None:
        name = path.relative_to(site).as_posix()
        run = any(fnmatch(name, pattern) for pattern in patterns)
        try:
            with ProcessPoolExecutor(1, context) as process:  # a fresh one, as a reader would have
                rich, plain = process.submit(convert, path, run).result()
            # The manual's pages come in the order of the landing page's table.
            order = index.rfind(name) if name.startswith("manual/") else 0
            titles[path] = write_page(path, rich, order)
        except RuntimeError as error:
            failed.append(name)
            print(f"{name}: {error}", file=sys.stderr)
            return
        if name == "index.ipynb" and run:
            readme = re.sub(r"\]\((?!\w+:|#)", "](nbs/", plain)
            (ROOT / "README.md").write_text(readme, encoding="utf-8")

    with ThreadPoolExecutor(int(os.environ.get("WORKERS", 2))) as pool:
        list(pool.map(build, notebooks))
    api = site / "api"
    sources = {p.relative_to(api): title for p, title in titles.items() if p.is_relative_to(api)}
    write_page(api / "index", reference(sources), -1)
    for path in notebooks:
        path.unlink()
    print(f"{len(notebooks) - len(failed)} of {len(notebooks)} notebooks became pages.", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["*"]))
