"""The one rule that gives a column of text its type, whatever its source. It looks at all the cells."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from logit_spark.readers.cells import CANDIDATES, TEXT, Parser
from logit_spark.readers.evidence import COMMA, POINT, Evidence

_DATE_NAME = re.compile(
    r"(?i)(^|[\W_])(date|dt|dob|opened|closed|created|updated|issued|joined|started|ended|signed)($|[\W_])|[a-z](?-i:Date)"
)
_EXCEL_DAYS = (18_264, 54_789)
"""Excel's numbers for the days from 1950 to 2049."""
_STRAY_SHARE = 0.05
"""Up to this share of cells that do not fit a type are mistakes. More make the column text."""


@dataclass
class Types:
    """Chooses each column's parser. A column that has a problem is left as text."""

    evidence: Mapping[str, Evidence]
    source: str
    decimal: str | None
    """The mark that the user gave."""
    known: Mapping[str, str]
    """The kinds of the columns that a model was trained on."""
    known_styles: Sequence[str]
    """The marks and date orders of the file that it was trained on."""
    wall_clocks: Collection[str]
    """The columns that it knows to hold no instants."""
    trusts_points: bool
    """Whether the point in 1.234 is taken for a decimal mark when nothing says otherwise."""
    categorical: Sequence[str]
    is_named: Callable[[str], bool]
    """Whether the user has asked for a column by name."""
    problems: dict[str, str] = field(default_factory=dict)
    styles: set[str] = field(default_factory=set)
    """The marks and date orders that made a difference."""

    def parsers(self) -> dict[str, Parser]:
        """By column. This also fills in `problems` and `styles`."""
        best = {name: self._best(name, evidence) for name, evidence in self.evidence.items()}
        # A column that can be read in only one style shows the style of the whole file.
        shown = {p[0].style for name, p in best.items() if len(p) == 1 and p[0] not in self.evidence[name].stray}
        return {name: self._settled(name, parsers, shown) for name, parsers in best.items()}

    def _best(self, name: str, evidence: Evidence) -> list[Parser]:
        """The widest parsers that read the most cells: several if styles tie, and none for text."""
        known = self.known.get(name, "other")
        widest = {"integer": "number", "date": "timestamp"}.get(known, known)
        kinds = ("number", "timestamp", "boolean") if known == "other" else (widest,)
        allowed = [p for p in CANDIDATES if p.kind in kinds]
        allowed = [p for p in allowed if p.kind != "number" or self.decimal in (None, p.style)]
        most = max((evidence.read[parser] for parser in allowed), default=0)
        readable = max(most, evidence.numbers)  # Numbers with the wrong mark are still no levels.
        strays = evidence.filled - readable
        is_typed = strays <= math.ceil(_STRAY_SHARE * evidence.filled) and readable > 4 * strays
        return [p for p in allowed if evidence.read[p] == most] if is_typed or known != "other" else []

    def _settled(self, name: str, parsers: list[Parser], shown: set[str]) -> Parser:
        if not parsers:
            return TEXT
        evidence, known, parser = self.evidence[name], self.known.get(name), parsers[0]
        if not evidence.cells and known in ("integer", "number", "date", "timestamp"):  # As for a stream.
            parser = next((each for each in parsers if each.style in self.known_styles), parser)
            if known == "timestamp" and name not in self.wall_clocks:
                return Parser("instant", parser.style)
            return Parser("date", parser.style) if known == "date" else parser
        are_codes = (evidence.has_codes and known is None) or (evidence.has_long_codes and known in (None, "integer"))
        if are_codes and not evidence.has_marks:
            return TEXT
        if known is None and evidence.spellings and evidence.merges_spellings(parser):
            return TEXT
        if (cell := evidence.stray.get(parser)) is not None:
            noun = {"timestamp": "a date", "boolean": "true or false"}.get(parser.kind, "a number")
            like = "like the rest" if known is None else "as in training"
            return self._problem(
                name,
                f"has {cell!r}, which is not {noun} {like}. Mend the cell, add it to null_values, "
                + ("or name the column in categorical or exclude." if known is None else "or leave it blank."),
            )
        if len(evidence.currencies) > 1:
            mixed = " and ".join(sorted(evidence.currencies))
            return self._problem(name, f"has amounts in {mixed}. Convert them to one currency, or exclude the column.")
        may_be_days = _EXCEL_DAYS[0] <= evidence.least <= evidence.greatest <= _EXCEL_DAYS[1]
        if may_be_days and known is None and _DATE_NAME.search(name) and not self.is_named(name):
            advice = "Format them as dates, or name the column in features to use it as a number."
            return self._problem(name, f"has numbers such as {evidence.least:.0f}, as Excel stores dates. {advice}")
        if parser.style == "dmy" and evidence.may_start_with_year and "dmy" not in self.known_styles:
            return self._problem(name, f"has dates that may have the day or the year first. {_WRITE_ISO}")
        if len(parsers) > 1 and (cell := evidence.twofold.get(parser.kind)) is not None:
            # In 1.234 the point is a decimal mark unless something says otherwise. In 1,234 anything goes.
            presumed = "." if self.trusts_points and "," not in cell else None
            hints = (shown, self.known_styles, [presumed])
            choices = ([p for p in parsers if p.style in styles] for styles in hints)
            if not (choice := next((c for c in choices if len(c) == 1), None)):
                return self._problem(name, f"has {cell!r}, {_TWO_READINGS[parser.kind]}")
            parser = choice[0]
        elif parser == COMMA and self._is_mostly_points(evidence):
            return self._problem(name, f"has {evidence.twofold['number']!r}, {_TWO_READINGS['number']}")
        if parser.style and (len(parsers) == 1 or parser.kind in evidence.twofold):
            self.styles.add(parser.style)
        if parser.kind == "timestamp" and evidence.has_offsets and name not in self.wall_clocks:
            return Parser("instant", parser.style)
        narrow = Parser({"number": "integer", "timestamp": "date"}.get(parser.kind, parser.kind), parser.style)
        return parser if narrow in evidence.stray or known == parser.kind else narrow

    def _is_mostly_points(self, evidence: Evidence) -> bool:
        """Whether only a stray or two, such as 1,5, say that a column of 1.234 is in thousands."""
        is_open = self.trusts_points and not self.decimal and "." in evidence.twofold.get("number", "")
        return is_open and evidence.read[POINT] >= (1 - _STRAY_SHARE) * evidence.filled

    def _problem(self, name: str, message: str) -> Parser:
        if name not in self.categorical:
            self.problems[name] = f"Column {name!r} of {self.source} {message}"
        return TEXT


_WRITE_ISO = "Write dates as 2024-12-31, or exclude the column."
_TWO_READINGS = {
    "number": "which may have a decimal mark or a thousands separator. Set decimal to '.' or ','.",
    "timestamp": f"which may have the day or the month first. {_WRITE_ISO}",
}
