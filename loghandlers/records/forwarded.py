"""Read the structures that a queue or a socket has turned into the text of a record's message."""

import ast
import logging
import math
import re
from typing import Any

from loghandlers.records.rows import WAS_MAPPING, shallow_copy
from loghandlers.records.secrets import MASK, Secrets
from loghandlers.report import Reporter

# A message that is all a dict's text, perhaps behind the prefix of `basicConfig` and before a traceback.
_MAPPING_TEXT = re.compile(
    r"(?:[A-Z]++:[^:]*+:)?(?:(?:\w*[dD]ict\([^{]*+)?\{'[^']*+': |OrderedDict\(\[\().*[})](?:\n|$)", re.DOTALL
)
_MAPPING_START = re.compile(r"OrderedDict\(|\{['\"]|\{\}$")
_LONGEST_TEXT = 1 << 20  # a syntax tree takes about a hundred times the memory of its text
_NUMBERS = {"nan": math.nan, "inf": math.inf}
_NUMPY_SCALAR = re.compile(r"np\.(u?int|float)\d+")
_KEY = re.compile(
    r"""(?<=[{ ])'([^'\n]*+)': """  # {'key': value}
    r"""|(?<=[\[ ]\()'([^'\n]*+)', """  # OrderedDict([('key', value)])
    r"""|(?:(?<=\w\()|(?<=, )|\b(?=\w++=['"]))(\w++)="""  # Name(key=value), and pydantic's key='value'
)
# A value is a run of quoted texts, brackets and other text.
_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^'"()\[\]{},]++|.""", re.DOTALL)


def with_mapping(record: logging.LogRecord, reporter: Reporter) -> logging.LogRecord:
    """Return the record, or a copy with its mapping back. Text that cannot be read is the field `message`."""
    text = record.msg
    find = _MAPPING_START.search if WAS_MAPPING in record.__dict__ else _MAPPING_TEXT.match
    if not (isinstance(text, str) and find(text)):
        return record
    clone: logging.LogRecord = shallow_copy(record)
    clone.__dict__.pop("message", None)  # the queue's second copy of the text
    line, _, traceback = text.partition("\n")
    if (mapping := _mapping_in(line)) is not None:
        clone.msg, clone.exc_text = mapping, traceback or record.exc_text
    else:
        clone.msg = {"message": text}
        reporter.warn_once(
            "a queue has turned a mapping into text that cannot be read back, so that text is written; "
            "log it as `extra=loghandlers.as_extra(mapping)`"
        )
    return clone


def with_masked_reprs(record: logging.LogRecord, secrets: Secrets) -> logging.LogRecord:
    """Return a copy of the record, with the values of excluded keys masked in its message's text."""
    clone: logging.LogRecord = shallow_copy(record)
    if isinstance(record.msg, str):
        clone.msg = _masked(record.msg, secrets)
    elif isinstance(record.msg, dict) and isinstance(text := record.msg.get("message"), str):
        clone.msg = {**record.msg, "message": _masked(text, secrets)}
    return clone


def _masked(text: str, secrets: Secrets) -> str:
    pieces, done = [], 0
    while key := _KEY.search(text, done):
        pieces.append(text[done : key.end()])
        done = key.end()
        if secrets.may_exclude(key[1] or key[2] or key[3] or ""):
            pieces.append(repr(MASK))
            done = _end_of_value(text, done)
    return "".join(pieces) + text[done:]


def _end_of_value(text: str, start: int) -> int:
    depth = 0
    for piece in _PIECE.finditer(text, start):
        if not depth and len(piece[0]) > 1 and piece[0][0] in "'\"" and piece.start() == start:
            return piece.end()
        if piece[0] in ("(", "[", "{"):
            depth += 1
        elif piece[0] in (",", ")", "]", "}") and not depth:
            return piece.start()
        elif piece[0] in (")", "]", "}"):
            depth -= 1
    return len(text)


def _mapping_in(line: str) -> dict[Any, Any] | None:
    start = _MAPPING_START.search(line)
    if not start or len(line) > _LONGEST_TEXT:
        return None
    end = line.rfind("}" if start[0][0] == "{" else ")") + 1
    try:
        mapping = ast.literal_eval(_AsLiterals().visit(ast.parse(line[start.start() : end], mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return mapping if isinstance(mapping, dict) else None


class _AsLiterals(ast.NodeTransformer):
    """Replaces `nan`, `inf`, `np.float32(0.5)` and `OrderedDict(...)` by literals. Nothing is run."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_NUMBERS[node.id]) if node.id in _NUMBERS else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if len(node.args) != 1 or not (name == "OrderedDict" or _NUMPY_SCALAR.fullmatch(name)):
            return node
        value = ast.literal_eval(self.visit(node.args[0]))
        return ast.Constant(dict(value) if name == "OrderedDict" else value)  # type: ignore[arg-type]
