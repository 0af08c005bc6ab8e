"""List the public API from rustdoc's pages, so that a change to it shows in a diff.

cargo doc --no-deps --features mpi
python3 scripts/public_api.py target/doc/ringfold > docs/public-api.txt
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
OWN_TRAIT_ITEM = re.compile(r'<section id="[^"]*" class="\w+ trait-impl">.*?</section>', re.DOTALL)
FIELD = re.compile(r'<span id="(?:variant\.(\w+\.)field|structfield)\.\w+".*?<code>(.*?)</code>')
FOLDING = re.compile(r"<summary[^>]*><span>Show \d+ \w+</span></summary>")
# The other automatic traits come and go with the compiler.
UNPROMISED = re.compile(r"\b(Freeze|UnsafeUnpin|Unpin|RefUnwindSafe|UnwindSafe|Structural\w+) for")


def plain(markup: str) -> str:
    """The text of some HTML, on one line."""
    markup = FOLDING.sub("", markup).replace('<div class="where">', " ")
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


def items(page: str) -> Iterator[str]:
    """One item's declaration, its methods and the traits that it implements."""
    page = OWN_TRAIT_ITEM.sub("", page.partition('<h2 id="blanket-implementations"')[0])
    for declaration in map(plain, DECLARATION.findall(page)):
        if declaration.startswith("pub type"):
            # The rest of the page is about the type that it stands for.
            yield declaration
            return
        yield declaration.partition(" {")[0].partition(" = ")[0]
    for _, header in HEADER.findall(page):
        if not UNPROMISED.search(line := plain(header)):
            yield line
    yield from (f"{owner}{plain(field)}" for owner, field in FIELD.findall(page))
    yield from (f"requires {name}" for name in re.findall(r'id="tymethod\.(\w+)"', page))


def main(folder: Path) -> None:
    """Print every page's items."""
    for path in sorted(folder.rglob("*.*.html")):
        name = "::".join([*path.parent.relative_to(folder).parts, path.name.split(".")[1]])
        for item in items(path.read_text(encoding="utf-8")):
            print(f"{name}: {item}")
    index = (folder / "index.html").read_text(encoding="utf-8")
    print(*re.findall(r"pub use [\w:]+;", plain(index)), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
