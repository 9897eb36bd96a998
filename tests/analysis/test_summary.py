import json
import math
import random
import tracemalloc

import pytest

from loghandlers import RotatingTimelineHandler
from loghandlers.analysis.summary.histogram import Histogram
from loghandlers.cli.main import main
from tests import horovod
from tests.children import run_program
from tests.traces import BASE, log_span, named, span, write_trace


@pytest.fixture
def summary(capsys):
    def summary(*paths):
        assert main(["summary", *map(str, paths)]) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return summary


def test_the_slow_span_and_its_rank_are_named(tmp_path, summary, monkeypatch):
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        handler = RotatingTimelineHandler(tmp_path, maxBytes=5000)
        for step in range(100):
            log_span(handler, "load", BASE + step * 10**6, 3000 if rank == 1 else 1000, track="data")
            log_span(
                handler, "forward", BASE + step * 10**6, 900_000 if (rank, step // 4) == (2, 0) else 20_000
            )
        handler.close()
    assert summary(tmp_path) == [
        "span count total median p99 slowest",
        "forward 300 9.52 s 20 ms 900 ms rank 2 (45.00x in 4 of 100)",
        "load 300 500 ms 1 ms 3 ms rank 1 (3.00x)",
        "",
        "Straggler: rank 2, 3.52 s in 4 of 100 steps (forward takes 880 ms longer)",
    ]


@pytest.mark.parametrize("noted", [True, False])
def test_pytorchs_files_are_compared_by_their_ranks_or_names(tmp_path, summary, noted):
    for rank, duration in enumerate([0.25, 0.5]):
        keys = {"distributedInfo": {"rank": rank}} if noted else {}
        write_trace(tmp_path / f"{rank}.json", [named(1, "python"), span("a\x1b\n", 0, duration)], **keys)
    slowest = "rank 1" if noted else "1.json"
    assert summary(tmp_path)[1] == rf"a\x1b\n 2 750 ns 250 ns 500 ns {slowest} (2.00x)"


def test_pairs_count_once_they_have_ended(tmp_path, summary):
    (tmp_path / "t.json").write_bytes(horovod.timeline(list(horovod.workload(2))[:-1]))
    assert summary(tmp_path)[1:3] == [
        "MPI_ALLREDUCE 4 1.1 ms 276 us 276 us grad/dense_0 (1.00x)",
        "ALLREDUCE 3 861 us 287 us 287 us grad/dense_0 (1.00x)",
    ]


def test_percentiles_are_exact_to_three_digits():
    rng = random.Random(0)
    durations = [int(rng.lognormvariate(12, 3)) for _ in range(5001)]
    spans = Histogram()
    for duration in durations:
        spans.add(duration)
    for percent in (50, 99):
        exact = sorted(durations)[math.ceil(5001 * percent / 100) - 1]
        assert spans.percentile(percent) == float(f"{exact:.3g}")


@pytest.mark.parametrize(
    "text",
    [
        "step,loss,job,acc\n9,0.5,12_3,\n10,nan,12_10,0.75\n11,1.25,b,\n",
        "step;loss;job;acc\r\n9;0,5;12_3;\r\n10;nan;12_10;0,75\r\n11;1,25;b;\r\n",
    ],
    ids=["plain", "decimal commas"],
)
def test_each_column_has_its_count_range_and_last_value(tmp_path, summary, text):
    (tmp_path / "m.csv").write_text(text)
    assert summary(tmp_path / "m.csv") == [
        "column count min max last",
        "step 3 9 11 11",
        "loss 3 0.5 1.25 1.25 1 NaN",
        "job 3 12_10 b b",
        "acc 1 0.75 0.75 0.75",
    ]


def test_a_folder_has_a_section_for_each_kind_of_log(tmp_path, summary, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for rank in range(2):
        (tmp_path / f"m.{rank}.csv").write_text(f"n\nNA\n{rank}\n")
    (tmp_path / "log.jsonl").write_text(json.dumps({"opt": {"lr": 0}, "on": False, "off": None}) + "\n")
    write_trace(tmp_path / "t.json", [])
    assert summary("m.*.csv", "log.jsonl", "t.json") == [
        *["m.0.csv and 1 more:", "column count min max last", "n 4 0 1 1 2 not numeric", ""],
        *["log.jsonl:", "column count min max last", "opt.lr 1 0 0 0", "on 1 False False False", "off 0", ""],
        *["t.json:", "no spans"],
    ]


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        ("9 %|100 %|[N/A]|20 %", "4 9 % 100 % 20 % 1 not numeric"),
        ("8.03B|950M|12|1.2K", "4 12 8.03B 1.2K"),
        ("2 GiB|512 MiB|10240 MiB", "3 512 MiB 10240 MiB 10240 MiB"),
        ("9007199254740993|9007199254740992", "2 9007199254740992 9007199254740993 9007199254740992"),
        ("inf|-inf|1", "3 -inf inf 1"),
        ("true|false", "2 false true false"),
        ("12ab|cafe|beef", "3 12ab cafe beef"),
        ("2026-01-02|2026-01-01", "2 2026-01-01 2026-01-02 2026-01-01"),
    ],
)
def test_numbers_with_a_unit_are_ordered_as_numbers(tmp_path, summary, cells, line):
    (tmp_path / "m.csv").write_text("n,a\n" + "".join(f"0,{cell}\n" for cell in cells.split("|")))
    assert summary(tmp_path / "m.csv")[2] == f"a {line}"


def test_a_table_by_a_column_has_medians(tmp_path, summary, capsys):
    rows = "10, 90, 9 %|2, 1, 100 %|10, 2, 20 %|10, 3, 30 %|2, 1, 100 %"
    (tmp_path / "m.csv").write_text("gpu, seconds, use\n" + rows.replace("|", "\n") + "\n")
    assert summary(tmp_path / "m.csv", "--by", "gpu") == [
        "column gpu count min median max last",
        *["seconds 2 2 1 1 1 1", "seconds 10 3 2 3 90 3"],
        *["use 2 2 100 % 100 % 100 % 100 %", "use 10 3 9 % 20 % 30 % 30 %"],
    ]
    assert main(["summary", str(tmp_path / "m.csv"), "--by", "gpus"]) == 2
    assert "no row or span has 'gpus'" in capsys.readouterr().err


def test_spans_by_an_arg(tmp_path, summary):
    events = [span("load", n * 100, 10 + 10 * (n % 2), args={"split": "ab"[n % 2]}) for n in range(4)]
    assert summary(write_trace(tmp_path / "t.json", events), "--by", "split") == [
        "span split count total median p99",
        "load a 2 20 us 10 us 10 us",
        "load b 2 40 us 20 us 20 us",
    ]


def test_a_summary_imports_no_extra(tmp_path):
    (tmp_path / "m.csv").write_text("a\n1\n")
    program = """
        import sys
        sys.modules.update(dict.fromkeys(["matplotlib", "numpy", "pandas", "pyarrow"]))
        from loghandlers import *
        from loghandlers.cli.main import main
        sys.exit(main(["summary", "m.csv"]))
    """
    assert run_program(tmp_path, program).stdout.split()[5:] == ["a", "1", "1", "1", "1"]


@pytest.mark.slow
def test_a_tables_summary_takes_constant_memory(tmp_path, summary):
    peaks = []
    for rows in 20_000, 80_000:
        (tmp_path / "m.csv").write_text("a,b,c\n" + "".join(f"{n},{n / 7},{n:x}\n" for n in range(rows)))
        tracemalloc.start()
        summary(tmp_path / "m.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 500_000


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        ("02/04/2026|13/03/2026|01/05/2026", "time 3 13/03/2026 01/05/2026 01/05/2026"),
        ("4/2/26 2:30 PM|12/13/25 9:00 AM", "time 2 12/13/25 9:00 AM 4/2/26 2:30 PM 12/13/25 9:00 AM"),
        ("02/04/2026|01/05/2026", "time 2 01/05/2026"),
    ],
)
def test_dates_are_ordered_as_dates_or_not_at_all(tmp_path, summary, cells, line):
    (tmp_path / "m.csv").write_text("n,time\n" + "".join(f"0,{cell}\n" for cell in cells.split("|")))
    assert summary(tmp_path / "m.csv")[2] == line


def test_jobs_and_commits_are_text(tmp_path, summary):
    (tmp_path / "m.csv").write_text("job,commit\n4711.1,1234e56\n4711.10,12e4567\n")
    assert summary(tmp_path / "m.csv")[1:] == [
        "job 2 4711.1 4711.10 4711.10",
        "commit 2 1234e56 12e4567 12e4567",
    ]
