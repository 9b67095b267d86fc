"""Clouds saved as text: xyz, pts and CSV, from scanners' software, scripts and spreadsheets."""

import csv
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from point_perception.errors import InputError
from point_perception.formats.cloud import INTENSITY_FIELDS, Cloud

_DELIMITERS = ';\t|, '  # a comma only after those beside which it may be the decimal mark
_MISSING = re.compile(r'|n/?a|null|none|#n/a|#[a-z/0]+[!?]', re.IGNORECASE)  # the last are a spreadsheet's errors
_COMMENT = re.compile(r'\s*(#(?!N/A|[A-Z/0]+[!?])|//|%)')
_UNITS_M = {'m': 1.0, 'cm': 0.01, 'mm': 0.001, 'km': 1000.0, 'ft': 0.3048}
_UNIT_WORDS = {'meter': 'm', 'metre': 'm', 'meters': 'm', 'metres': 'm', 'feet': 'ft'}
_AXES = {
    **{axis: axis for axis in 'xyz'},
    **{f'points{kind}:{index}': axis for index, axis in enumerate('xyz') for kind in ('', '_m_xyz')},  # ParaView
    **{'easting': 'x', 'northing': 'y', 'elevation': 'z', 'height': 'z'},
}
_NAME = re.compile(r'(?P<name>.*?)(?:\s*[(\[](?P<unit>.*)[)\]]|[_ ](?P<suffix>[mck]?m|ft))?')
_DECIMAL_COMMA, _THOUSANDS = re.compile(r'[-+]?\d*,\d+([eE][-+]?\d+)?'), re.compile(r'[-+]?[1-9]\d{0,2},\d{3}')


class _Columns(NamedTuple):
    indices: list[int]  # of x, y, z and perhaps intensity
    scales: list[float]
    width: int


def read_text_cloud(path: Path) -> Cloud:
    lines = path.read_text('utf-8-sig', errors='replace').replace('\N{MINUS SIGN}', '-').split('\n')
    if '\0' in lines[0]:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".')
    start, delimiter = _first_row(path, lines)
    rows = [cells for _, cells in _numbered_rows(lines[start : start + 1000], start, delimiter)]
    if not rows:
        raise InputError(f'{path} has a header, but no points.')
    header = next((_cells(line, delimiter) for line in reversed(lines[:start]) if _is_data(line)), [])
    columns = _named_columns(path, lines[:start], delimiter) or _plain_columns(path, header, rows)

    values, commas, has_point = array('d'), list[tuple[int, str]](), False
    for number, cells in _numbered_rows(lines[start:], start, delimiter):
        if cells == header:  # of files that were joined
            continue
        if len(cells) <= max(columns.indices) or any(cells[columns.width :]):
            raise InputError(f'{path}, line {number}, has {len(cells)} values, not {columns.width}. Is it cut short?')
        for text in map(cells.__getitem__, columns.indices):
            if (value := _number(text)) is None and not _MISSING.fullmatch(text):
                raise InputError(f'{path}, line {number}: {text!r} is not a plain number, such as 1234.5.')
            values.append(np.nan if value is None else value)
            has_point = has_point or '.' in text
            if ',' in text and (not commas or _THOUSANDS.fullmatch(commas[0][1])):
                commas = [(number, text)]  # the first that is surely a fraction, or else the last
    if commas and (has_point or _THOUSANDS.fullmatch(commas[0][1])):
        raise InputError(
            f'{path}, line {commas[0][0]}: the comma in {commas[0][1]!r} may mark decimals or thousands. '
            'Save the file with decimal points and no grouping.'
        )
    points = np.frombuffer(values).reshape(-1, len(columns.indices)) * columns.scales
    counts = [int(line) for line in lines[:start] if line.strip().isdecimal()]
    if path.suffix.lower() == '.pts' and counts and counts[0] > len(points):
        raise InputError(f'{path} holds {len(points)} points, but its first line says {counts[0]}. Is it cut short?')
    return Cloud(points if Cloud(points).needs_float64 else points.astype(np.float32))


def _has_cells(line: str) -> bool:
    return bool(line.strip(_DELIMITERS + '"'))


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line.strip(' ')], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(None if delimiter == ' ' else delimiter)
    return [cell.strip() for cell in cells]


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return float(text.replace(',', '.')) if _DECIMAL_COMMA.fullmatch(text) else None


def _numbered_rows(lines: Sequence[str], skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, skipped + 1):
        if _is_data(line):
            yield number, _cells(line, delimiter)


def _is_data(line: str) -> bool:
    return _has_cells(line) and not _COMMENT.match(line)


def _first_row(path: Path, lines: Sequence[str]) -> tuple[int, str]:
    """Its index and its delimiter. It follows the header or, without one, is the first line of numbers."""
    for index, line in enumerate(lines[:1000]):
        for delimiter in _DELIMITERS:
            if set('xyz') <= {_AXES.get(name) for name, _ in _names(line, delimiter)}:
                return index + 1, delimiter
        for delimiter in _DELIMITERS if _is_data(line) else ():
            numbers = [_number(cell) is not None for cell in _cells(line, delimiter) if cell]
            if sum(numbers) >= 3 and sum(numbers) > len(numbers) / 2:
                return index, delimiter
    raise InputError(f'{path} has no rows of x, y and z.')


def _names(line: str, delimiter: str) -> list[tuple[str, str]]:
    """Each column's name and unit."""
    line = re.sub(r' +(?=[(\[])', '', line.lower().lstrip('#/% '))
    matches = filter(None, map(_NAME.fullmatch, _cells(line, delimiter) if line else ()))
    return [(match['name'], match['unit'] or match['suffix'] or 'm') for match in matches]


def _named_columns(path: Path, head: Sequence[str], delimiter: str) -> _Columns | None:
    names = _names(head[-1], delimiter) if head else []
    place = {name: index for index, (name, _) in reversed(list(enumerate(names)))}
    # In the order of _AXES, so that z goes before a laser's elevation.
    axes = [next((place[n] for n, axis in _AXES.items() if axis == wanted and n in place), None) for wanted in 'xyz']
    indices = [index for index in axes if index is not None]
    if len(indices) < 3:
        return None
    units = [_UNIT_WORDS.get(names[index][1], names[index][1]) for index in indices]
    if unknown := set(units) - set(_UNITS_M):
        raise InputError(f'{path} gives coordinates in {unknown.pop()!r}, which is none of {", ".join(_UNITS_M)}.')
    intensity = [place[name] for name in INTENSITY_FIELDS if name in place][:1]
    return _Columns(indices + intensity, [_UNITS_M[unit] for unit in units] + [1.0] * len(intensity), len(names))


def _plain_columns(path: Path, header: list[str], rows: list[list[str]]) -> _Columns:
    """Without names, x, y and z come first. Six columns end in a colour or a normal, and pts has seven."""
    width = len(rows[0]) - next(count for count, cell in enumerate(reversed(rows[0])) if cell)
    if sum(map(bool, header)) == width and not all(map(str.isdecimal, header)):
        raise InputError(f'{path} has the columns {", ".join(header)}. Name three of them x, y and z.')
    first = [cells[0] for cells in rows]
    is_index = len(rows) > 2 and all(map(str.isdecimal, first)) and set(np.diff(list(map(int, first)))) == {1}
    if width > 3 and (is_index or _number(first[0]) is None):
        raise InputError(f'{path} seems to begin each row with its number or name. Add a header, such as id,x,y,z.')
    count = 4 if width in (4, 5) or (width == 7 and path.suffix.lower() == '.pts') else 3
    return _Columns(list(range(count)), [1.0] * count, width)
