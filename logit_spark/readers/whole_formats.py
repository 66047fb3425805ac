"""The formats that the driver reads whole, each by one library call: archives, workbooks, SAS, Stata and Feather."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import feather

from logit_spark.errors import DataError, LogitSparkError, OptionError, suggestion
from logit_spark.readers.csv.table import read_delimited
from logit_spark.readers.files import File, Files, refuse_too_large
from logit_spark.readers.listing import folder_values
from logit_spark.readers.pandas_table import read_pandas
from logit_spark.readers.partitions import Partitions
from logit_spark.readers.request import Request
from logit_spark.readers.tables import Source
from logit_spark.storage.paths import base_name, is_visible, parent

_NOTES = re.compile(r"(?i)(^|/)(readme|licen[cs]e|notes?)[^/]*$|\.(md|pdf|docx?|html?|names|png)$")


def _feather(content: io.BytesIO) -> pd.DataFrame:
    # As they are, for pandas would round long integers that have nulls among them.
    table = feather.read_table(content)
    return table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None)


FRAME_READERS: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    "sas": lambda content: pd.read_sas(content, format="sas7bdat"),  # type: ignore[dict-item,return-value]
    "stata": pd.read_stata,
    "feather": _feather,
}


@contextmanager
def _opened(file: File, format: str) -> Iterator[io.BytesIO]:
    refuse_too_large(file.path, file.size)
    try:
        content = io.BytesIO(file.read())
        if zipfile.is_zipfile(content):  # A workbook is an archive too.
            refuse_too_large(
                f"{file.path}, unpacked,", sum(each.file_size for each in zipfile.ZipFile(content).infolist())
            )
        content.seek(0)
        yield content
    except LogitSparkError:
        raise
    except Exception as error:  # Each library has its own kinds of error for a damaged file.
        raise DataError(f"{file.path} cannot be read as {format}: {error}") from None


def read_frame(files: Files, format: str, request: Request) -> Source:
    """Files that pandas reads. Their columns are matched by name."""
    frames = []
    for file in files.all:
        with _opened(file, format) as content:
            frames.append(FRAME_READERS[format](content))
    partitions = Partitions.of(files, [str(name) for frame in frames for name in frame.columns], request)
    replaced = {name.casefold() for name in partitions.fields}
    for file, frame in zip(files.all, frames, strict=True):
        frame.drop(columns=[name for name in frame.columns if str(name).casefold() in replaced], inplace=True)
        for name in partitions.fields:
            frame[name] = pd.arrays.ArrowExtensionArray(partitions.column(name, file.path, len(frame)))
    table = read_pandas(frames[0] if len(frames) == 1 else pd.concat(frames), request)
    table.declared_text = [*table.declared_text, *partitions.fields]
    table.note = f"Read {files.name} as {format.upper() if format == 'sas' else format.title()}."
    return table


def unzipped(files: Files) -> Files:
    """The one table in each archive: a file, or the parts that Spark wrote."""
    members: list[File] = []
    for file in files.all:
        with _opened(file, "a zip archive") as content, zipfile.ZipFile(content) as archive:
            names = [each.filename for each in archive.infolist() if each.file_size and is_visible(each.filename)]
            names = [name for name in names if not _NOTES.search(name)] or names
            if len(names) != 1 and not (names and all(base_name(name).startswith("part-") for name in names)):
                held = ", ".join(map(repr, names[:5])) or "nothing"
                raise DataError(f"{file.path} holds {held}, and not one table. Unpack it, and name the file to read.")
            for name in names:
                data = archive.read(name)
                members.append(
                    File(f"{file.uri}/{name}", len(data), {**file.folders, **folder_values(parent(name))}, data)
                )
        refuse_too_large(f"{files.name}, unpacked,", sum(member.size for member in members), "Unpack it first.")
    return replace(files, all=members, on_driver=True, roots=())


def read_workbook(files: Files, request: Request) -> Source:
    """A sheet is read as the CSV file that it would be saved as, so titles, headers and types follow those rules."""
    sheets, mark = [], request.options.decimal or "."  # Never guessed, since most cells are real numbers.
    for file in files.all:
        with _opened(file, "a workbook") as content:
            name, rows = _sheet(content, file.path, request.options.sheet)
        text = io.StringIO()
        csv.writer(text).writerows([_cell(value, mark) for value in row] for row in rows)
        content_bytes = text.getvalue().encode()
        sheets.append(File(file.uri.removesuffix(file.compression), len(content_bytes), file.folders, content_bytes))
    as_text = replace(request, options=replace(request.options, sep=",", decimal=mark, encoding="utf-8"))
    table = read_delimited(replace(files, all=sheets, on_driver=True, roots=()), as_text)
    table.note = f"Read the sheet {name!r} of {files.name}:{str(table.note).rpartition('utf-8,')[2]}"
    return table


def _sheet(content: io.BytesIO, path: str, wanted: str | None) -> tuple[str, list[list[Any]]]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(content)
    if wanted is None:
        shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        filled = [name for name in shown if book.get_sheet_by_name(name, load_merged_cells=False).height]
        if len(filled) > 1:
            raise DataError(f"{path} has data in the sheets {', '.join(map(repr, filled))}. Name one with sheet.")
        wanted = (filled or book.sheet_names)[0]
    if wanted not in book.sheet_names:
        raise OptionError(f"{path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
    sheet = book.get_sheet_by_name(wanted, load_merged_cells=not path.lower().endswith(".ods"))
    rows = sheet.to_python(skip_empty_area=False)
    # A cell that is merged down some rows holds for each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return wanted, [row[(sheet.start or (0, 0))[1] :] for row in rows]


def _cell(value: Any, mark: str) -> Any:
    """A workbook holds every number as a double."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() and abs(value) < 2**53 else repr(value).replace(".", mark)
