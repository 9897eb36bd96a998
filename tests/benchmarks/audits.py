"""A time counts only if the output is right."""

from collections import Counter

from tests.audit import data_files, rows_in


class AuditError(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise AuditError(complaint)


def exactly_once(records, counts):
    """`records` gives (source, number). Each source in `counts` must count from 0, with no gap or repeat."""
    seen = Counter()
    for source, number in records:
        if number != seen[source]:
            raise AuditError(f"record {seen[source]} of {source} is due, but record {number} is there")
        seen[source] += 1
    for source in {*seen, *counts}:
        found, wanted = seen[source], counts.get(source, 0)
        require(found == wanted, f"there are {found} records of {source}, and not {wanted}")


def audit_log(kind, folder, counts):
    """`counts` has the number of records of each writer, in the order of their numbers."""
    rows = (row for file in data_files(kind, folder) for row in rows_in(kind, file))
    try:
        exactly_once(
            ((f"writer {row['writer']}", int(row["n"])) for row in rows),
            {f"writer {writer}": count for writer, count in enumerate(counts)},
        )
    except (AssertionError, KeyError, ValueError) as error:
        raise AuditError(f"a file is damaged: {error!r}") from error
