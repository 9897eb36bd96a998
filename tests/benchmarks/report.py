"""Markdown tables, and the cells that compare a figure with its target."""


def table(caption, header, rows):
    print(f"\n{caption}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def not_run(what, reason):
    print(f"\n{what} was not run: {reason}.", flush=True)


def at_least(ratio, target):
    """Two cells: the ratio and its target, which may be None."""
    return [f"{ratio:.2f}", "" if target is None else verdict(f"at least {target:g}", ratio >= target)]


def at_most(ratio, target):
    return [f"{ratio:.2f}", verdict(f"at most {target:g}", ratio <= target)]


def verdict(target, met):
    return f"{target}: {'met' if met else '**missed**'}"
