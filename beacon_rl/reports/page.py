"""A report, written once and saved as HTML, Markdown, CSV and LaTeX tables, and figures.

Every string is plain text. Each format escapes it, so a run's name can't become markup, a
spreadsheet formula or mathtext.
"""

import base64
import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from tabulate import tabulate

from beacon_rl.files import write_atomically
from beacon_rl.reports.latex import latex_table
from beacon_rl.reports.stats import Estimate, format_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = str | int | float | Estimate | None
LISTING = ".files"  # of a report, so that the next one can remove those that it no longer has


@dataclass(frozen=True)
class Column:
    """How a column's floats and estimates are shown. CSV files keep more digits."""

    name: str
    digits: int = 2
    percent: bool = False  # multiply by 100, and add "(%)" to the name
    infinite: str = "inf"  # any other word leaves a CSV file's cell empty

    @property
    def title(self) -> str:
        return f"{self.name} (%)" if self.percent else self.name

    def show(self, cell: Cell) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        if isinstance(cell, Estimate):
            return cell.format(self.digits, percent=self.percent, infinite=self.infinite)
        if self.percent:
            return format_number(100 * cell, self.digits)
        return format_number(cell, self.digits) if isinstance(cell, float) else str(cell)


Row = dict[str | Column, Cell]


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[Column]
    rows: list[list[Cell]]
    caption: str = ""
    note: str = ""  # the values of the columns that `condensed` left out
    whole: "Table | None" = None  # with those columns, for the CSV file

    @classmethod
    def of(
        cls,
        name: str,
        columns: Sequence[str | Column],
        rows: Iterable[Sequence[Cell]],
        caption: str = "",
    ) -> "Table":
        described = [Column(column) if isinstance(column, str) else column for column in columns]
        return cls(name, described, list(map(list, rows)), caption)

    @classmethod
    def from_rows(cls, name: str, rows: Sequence[Mapping[Any, Cell]], caption: str = "") -> "Table":
        """With every column that any row has."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        return cls.of(name, columns, (list(map(row.get, columns)) for row in rows), caption)

    def condensed(self, labels: Collection[str] = ()) -> "Table":
        """Without the columns that are empty, or the same in every row. Of a single row, only the
        columns named in `labels` count as the same."""
        texts = [set(column) for column in zip(*self.shown, strict=True)]
        kept = [
            i
            for i, found in enumerate(texts)
            if found - {"", "n/a"}
            and (len(found) > 1 or (len(self.rows) == 1 and self.columns[i].name not in labels))
        ]
        figures = [i for i, numeric in enumerate(self.numeric) if numeric]
        if not set(figures) & set(kept):  # a table of labels alone would say nothing
            kept = sorted(kept + figures[:1])
        if not kept:
            return self
        left_out = ((i, max(found)) for i, found in enumerate(texts) if i not in kept)
        same = [f"{self.columns[i].title} = {text}" for i, text in left_out if text]
        columns, rows = [self.columns[i] for i in kept], [[r[i] for i in kept] for r in self.rows]
        note = f"In every row: {'; '.join(same)}." if same else ""
        return Table(self.name, columns, rows, self.caption, note, self)

    @property
    def full_caption(self) -> str:
        return f"{self.caption} {self.note}".strip()

    @property
    def shown(self) -> list[list[str]]:
        return [[c.show(x) for c, x in zip(self.columns, row, strict=True)] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        return [
            any(not isinstance(row[i], str | None) for row in self.rows)
            for i in range(len(self.columns))
        ]

    def text(self) -> str:
        """Aligned columns for a terminal."""
        header, *rows = self._lines
        sides = ["right" if numeric else "left" for numeric in self.numeric]
        text = tabulate(
            rows, header, "plain", disable_numparse=True, colalign=sides if rows else None
        )
        return f"{text}\n{printable(self.note)}" if self.note else text

    def latex(self) -> str:
        """For the booktabs package, and narrow enough for a paper's column."""
        header, *rows = self._lines
        return latex_table(header, rows, self.numeric, printable(self.full_caption))

    @property
    def _lines(self) -> list[list[str]]:
        lines = [[column.title for column in self.columns], *self.shown]
        return [list(map(printable, line)) for line in lines]

    def markdown(self) -> str:
        header = [_markdown(column.title) for column in self.columns]
        rule = ["--:" if numeric else "---" for numeric in self.numeric]
        body = [
            [_markdown(text) if isinstance(cell, str) else text for cell, text in pairs]
            for pairs in map(zip, self.rows, self.shown)
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])
        return f"{table}\n\n{_markdown(self.full_caption)}".rstrip()

    def csv(self) -> str:
        """A column of estimates becomes three: the value, low and high."""
        if self.whole:
            return self.whole.csv()
        columns: list[list[str]] = []
        for i, column in enumerate(self.columns):
            cells = [row[i] for row in self.rows]
            parts = {"": [x.value if isinstance(x, Estimate) else x for x in cells]}
            if any(isinstance(x, Estimate) for x in cells):
                parts[" low"] = [x.low if isinstance(x, Estimate) else None for x in cells]
                parts[" high"] = [x.high if isinstance(x, Estimate) else None for x in cells]
            for suffix, part in parts.items():
                columns.append([_csv_cell(x, column) for x in (column.title + suffix, *part)])
        text = io.StringIO()
        csv.writer(text).writerows(zip(*columns, strict=True))
        return text.getvalue()


class Page:
    """Add blocks in reading order, then call `write`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, object]] = []  # for page.html
        self._markdown = [f"# {_markdown(title)}"]
        self._files: dict[str, str | bytes] = {}
        self._names: set[tuple[str, str]] = set()

    def heading(self, text: str, level: int = 2) -> None:
        marked_up, anchor = f"{'#' * level} {_markdown(text)}", self._unique("heading", text)
        self._show(marked_up, kind="heading", text=text, anchor=anchor, level=level)

    def paragraph(self, text: str, *, warning: bool = False) -> None:
        self._show("> " * warning + _markdown(text), kind="paragraph", text=text, warning=warning)

    def code(self, text: str) -> None:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        self._show(f"{fence}\n{text}\n{fence}", kind="code", text=text)

    def table(
        self,
        name: str,
        columns: Sequence[str | Column],
        rows: Iterable[Sequence[Cell]],
        caption: str = "",
    ) -> Table:
        return self.add(Table.of(name, columns, rows, caption))

    def add(self, table: Table) -> Table:
        """Show a table, and `save` it."""
        self._show(table.markdown(), kind="table", table=table)
        return self.save(table)

    def data(
        self, name: str, columns: Sequence[str | Column], rows: Iterable[Sequence[Cell]]
    ) -> Table:
        return self.save(Table.of(name, columns, rows))

    def save(self, table: Table) -> Table:
        """Keep a table, such as a figure's points, as `tables/<name>.csv`, `.tex` and `.md`."""
        table = replace(table, name=self._unique("table", table.name))
        formats = {"csv": table.csv(), "tex": table.latex(), "md": table.markdown() + "\n"}
        self._files |= {f"tables/{table.name}.{suffix}": text for suffix, text in formats.items()}
        return table

    @contextmanager
    def figure(
        self, name: str, caption: str = "", size: tuple[float, float] = (6.75, 3.4)
    ) -> Iterator["Figure"]:
        """Draw on the figure inside the `with`. It is saved as `figures/<name>.png` and `.pdf`."""
        from beacon_rl.reports import plotting  # matplotlib takes a while to import

        with plotting.styled_figure(size) as figure:
            yield figure
            png, pdf = plotting.render(figure)
        name, encoded = self._unique("picture", name), base64.b64encode(png).decode()
        self._files |= {f"figures/{name}.png": png, f"figures/{name}.pdf": pdf}
        marked_up = f"![{name}](figures/{name}.png)\n\n{_markdown(caption)}".rstrip()
        self._show(marked_up, kind="picture", name=name, text=caption, inches=size[0], png=encoded)

    def write(self, folder: Path) -> Path:
        """Write report.html, report.md, tables/ and figures/. Returns the HTML page's path."""
        template = resources.files("beacon_rl.reports").joinpath("page.html").read_text("utf-8")
        jinja = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        html = jinja.from_string(template).render(title=self.title, blocks=self._blocks)
        files = {"report.html": html, "report.md": "\n\n".join(self._markdown) + "\n"} | self._files
        listing = folder / LISTING
        for name in listing.read_text("utf-8").split() if listing.is_file() else ():
            if name not in files and re.fullmatch(r"(tables|figures)/[\w-]+\.\w+", name):
                (folder / name).unlink(missing_ok=True)
        for name, content in (files | {LISTING: "\n".join(files)}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = content.encode(errors="replace") if isinstance(content, str) else content
            write_atomically(folder / name, data)
        return folder / "report.html"

    def _show(self, markdown: str, **block: object) -> None:
        self._markdown.append(markdown)
        self._blocks.append(block)

    def _unique(self, kind: str, name: str) -> str:
        """A name that is safe for a file or an anchor, and that no block of this kind has."""
        stem = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or kind
        unique, copy = stem, 1
        while (kind, unique) in self._names:
            copy += 1
            unique = f"{stem}-{copy}"
        self._names.add((kind, unique))
        return unique


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    """One line in which nothing is markup. An underscore inside a word never is."""
    text = re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))", r"\1\\", text.strip())


def _csv_cell(cell: str | float | None, column: Column) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    if cell is None or math.isnan(cell) or (cell == math.inf and column.infinite != "inf"):
        return ""
    return f"{100 * cell if column.percent else cell:.12g}"
