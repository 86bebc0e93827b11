"""Check a built site: every link within it leads somewhere, and no page loads from the network.

python tools/links.py _docs
"""

import re
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The anchors of a page, its links, and the files that it loads."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors, self.links, self.loads = {""}, set(), set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """Note what one tag names."""
        values = dict(attrs)
        self.anchors.add(values.get("id") or "")
        if address := values.get("href") or values.get("src"):
            (self.links if tag == "a" else self.loads).add(address)


def faults(site: Path) -> Iterator[str]:
    """Yield a line for each fault of the site in this folder."""
    site = site.resolve()
    pages = {path: Page(path) for path in sorted(site.rglob("*.html"))}
    if not pages:
        yield f"{site} holds no pages"
    for path, page in pages.items():
        for address in sorted(page.links | page.loads):
            url, fault = urlsplit(address), ""
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            target = target / "index.html" if target.is_dir() else target
            if url.scheme or url.netloc:
                fault = "needs the network" * bool(address in page.loads and url.netloc)
            elif not (target.exists() and target.is_relative_to(site)):
                fault = "does not exist"
            elif target in pages and unquote(url.fragment) not in pages[target].anchors:
                fault = "has no such anchor"
            if fault:
                yield f"{path.relative_to(site)}: {address} {fault}"
    for path in site.rglob("*.css"):
        for address in re.findall(
            r"""(?:url\(|@import)\s*["']?(https?://[^"')]+)""", path.read_text("utf-8")
        ):
            yield f"{path.relative_to(site)}: {address} needs the network"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
