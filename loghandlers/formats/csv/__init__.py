"""CSV and TSV, written and read in the dialect of whoever saved the file last."""

from loghandlers.formats.csv.format import CSVFormat
from loghandlers.formats.csv.reader import CSVReader
from loghandlers.formats.csv.rows import Rows

__all__ = ["CSVFormat", "CSVReader", "Rows"]
