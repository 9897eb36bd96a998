"""Turn a run's hyperparameters into a row that holds no secret."""

import re
from collections.abc import Iterable, Mapping

from loghandlers.records.models import fields_of
from loghandlers.records.secrets import Secrets
from loghandlers.records.values import Row, text_keys
from loghandlers.report import Reporter

_USUAL_SECRETS = Secrets(
    exclude=[
        "*token", "*secret*", "*password*", "*passwd*", "*credential*", "*auth", "*authorization*",
        "*api*key", "*access*key*", "*private*key",
    ],
    redact=[re.compile(r"(?<=://)[^/@\s]+(?=@)")],  # the user and password in a URL
)  # fmt: skip


def safe_params(params: object, of_handlers: Iterable[Secrets], reporter: Reporter) -> Row:
    """Return plain data without the usual secrets, or those of any handler. May raise RecordRefused."""
    fields = params if isinstance(params, Mapping) else fields_of(params)
    if not isinstance(fields, Mapping):
        raise TypeError(
            f"params must be a mapping, a Namespace, a dataclass or a model, not a {type(params).__name__}"
        )
    row = text_keys(fields)
    for secrets in _USUAL_SECRETS, *of_handlers:
        row = secrets.plain_row(row, reporter)
    return row
