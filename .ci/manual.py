"""Compiles every C++ block of the manual, and follows every relative link in it. CONTRIBUTING.md has the rules."""

import re
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from compile_commands import ROOT, check_all, read_commands, run

README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# Any other mark is refused, so that no C++ goes uncompiled under a mark such as `c++`, or under none.
LANGUAGES = ("cpp", "cmake", "json", "powershell", "python", "sh", "text")
# A fragment shows a result without using it.
WARNINGS = ("-Werror", "-Wno-unused-variable", "-Wno-unused-but-set-variable")


class Block(NamedTuple):
    page: Path
    first_line: int
    language: str
    lines: list[str]

    def is_program(self) -> bool:
        return any(line.startswith("int main(") for line in self.lines)

    def placed(self, lines: list[str]) -> str:
        """Makes the compiler name the page and its line."""
        return "\n".join([f'#line {self.first_line} "{self.page}"', *lines, ""])


class Link(NamedTuple):
    place: str
    target: Path
    anchor: str


def read_page(page: Path) -> tuple[list[str], list[Block]]:
    """The page's lines with its fenced blocks blanked out, and those blocks."""
    prose: list[str] = []
    blocks: list[Block] = []
    open_fence = ""
    for number, line in enumerate(page.read_text(encoding="utf-8").splitlines(), 1):
        fence = re.fullmatch(r"[\s>]*(`{3,}|~{3,})([^`]*)", line)
        prose.append("" if open_fence or fence else line)
        if not open_fence and fence:
            open_fence = fence[1]
            blocks.append(Block(page, number + 1, fence[2].strip(), []))
        elif open_fence and line.strip() == open_fence:
            open_fence = ""
        elif open_fence:
            blocks[-1].lines.append(line)
    if open_fence:
        sys.exit(f"{page}:{blocks[-1].first_line - 1}: this block is never closed")
    return prose, blocks


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = [line.lstrip("#").strip() for line in read_page(page)[0] if re.match("#+ ", line)]
    names = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:at].count(name)}" if name in names[:at] else name for at, name in enumerate(names)}


def relative_links(page: Path) -> list[Link]:
    links = []
    for number, line in enumerate(read_page(page)[0], 1):
        for link in re.findall(r"(?:\]\(|^\[[^]]+\]: +)([^)\s]+)", re.sub(r"`[^`]*`", "code", line)):
            if not re.match(r"[a-z]+:", link):
                path, _, anchor = unquote(link).partition("#")
                links.append(Link(f"{page}:{number}", (page.parent / path).resolve() if path else page, anchor))
    return links


def check_link(link: Link) -> str:
    if not link.target.exists():
        return f"{link.place}: there is no {link.target}"
    if link.anchor and (link.target.suffix != ".md" or link.anchor not in anchors_of(link.target)):
        return f"{link.place}: {link.target.name} has no heading #{link.anchor}"
    return ""


def check_is_listed(page: Path) -> str:
    is_listed = page == README or any(link.target == page for link in relative_links(README))
    return "" if is_listed else f"{page}: add this page to the table in {README.name}"


def check_language(block: Block) -> str:
    is_known = block.language in LANGUAGES
    return "" if is_known else f"{block.page}:{block.first_line - 1}: mark this block as one of {', '.join(LANGUAGES)}"


def join_fragments(blocks: list[Block]) -> str:
    """One source file, in which each block is the body of a function, with its includes moved to the top."""
    top = f'#include "{ROOT / "tests/docs/context.h"}"\n'
    functions = ""
    for number, block in enumerate(blocks):
        top += block.placed([line if line.startswith("#include") else "" for line in block.lines])
        body = block.placed(["" if line.startswith("#include") else line for line in block.lines])
        functions += f"auto block_{number}() {{\n{body}}}\n"
    return f"{top}namespace manual {{\n{functions}}}\n"


def check_source(source: str) -> str:
    command = [word for word in read_commands()[ROOT / "src/core/model.cpp"] if word != f"-I{ROOT / 'src'}"]
    result = run([*command, *WARNINGS, "-fsyntax-only", "-xc++", "-"], source)
    return "" if result.returncode == 0 else result.stderr or "the compiler failed, and did not say why"


def main() -> None:
    blocks = [block for page in PAGES for block in read_page(page)[1]]
    check_all("marks of the manual's blocks", check_language, blocks)
    code = [block for block in blocks if block.language == "cpp"]
    sources = [block.placed(block.lines) for block in code if block.is_program()]
    sources.append(join_fragments([block for block in code if not block.is_program()]))
    check_all(f"sources made of the manual's {len(code)} C++ blocks", check_source, sources)
    check_all("pages in the README's table", check_is_listed, PAGES)
    check_all("links", check_link, [link for page in PAGES for link in relative_links(page)])


if __name__ == "__main__":
    main()
