import gzip
import os
import random

import pytest

from loghandlers import LogFileError, merge_rows, read_rows
from tests.csv_files import CLEAN_ROWS, SAVED, as_read, random_text
from tests.row_logs import numbered, row_writer, visible, write_rows

copy_and_move = pytest.mark.parametrize("move", [False, True], ids=["copy", "move"])


@copy_and_move
def test_columns_match_by_name_and_cells_keep_their_digits(tmp_path, move):
    (tmp_path / "a.csv").write_text("step,loss\n007,1.50\n")
    (tmp_path / "b.csv").write_text("loss;step;acc\r\n1e3;'=x;0,5\r\n")
    seen = []
    assert merge_rows(tmp_path / "?.csv", tmp_path / "all.csv", move=move, on_row=seen.append) == 2
    assert (tmp_path / "all.csv").read_text() == "step,loss,acc\n007,1.50,\n'=x,1e3,0.5\n"
    assert seen == [{"step": "007", "loss": "1.50"}, {"loss": "1e3", "step": "=x", "acc": "0,5"}]
    assert visible(tmp_path) == (["all.csv"] if move else ["a.csv", "all.csv", "b.csv"])


@copy_and_move
@pytest.mark.parametrize("expanded_by_a_shell", [False, True])
def test_segway_tables_merge_in_instance_order(tmp_path, move, expanded_by_a_shell):
    for instance in (10, 2, 1):
        row = {"jobid": instance, "cpu": None} | ({"late": 1} if instance == 10 else {})
        write_rows(tmp_path / f"jobs.{instance}.tab", [row], missing="NA")
    sources = sorted(tmp_path.glob("jobs.*.tab")) if expanded_by_a_shell else tmp_path / "jobs.*.tab"
    merge_rows(sources, tmp_path / "jobs.tab", move=move)
    assert (tmp_path / "jobs.tab").read_text() == "jobid\tcpu\tlate\n1\tNA\tNA\n2\tNA\tNA\n10\tNA\t1\n"


@copy_and_move
def test_saved_files_merge_like_clean_ones(tmp_path, move):
    saved = [before for name, (before, _) in SAVED.items() if name.endswith(("utf-8", "16-be marked"))]
    for number, data in enumerate(saved):
        (tmp_path / f"{number}.csv").write_bytes(data)
    merge_rows(tmp_path, tmp_path / "all.csv", move=move)
    assert list(read_rows(tmp_path / "all.csv")) == CLEAN_ROWS * len(saved)


@copy_and_move
def test_csv_and_json_lines_convert_into_each_other(tmp_path, move):
    sources = tmp_path / "a.csv", tmp_path / "b.jsonl"
    for target, merged in {
        "all.csv": 'n,opt.lr,tags\n1,,\n2,0.1,"[1,null]"\n',
        "all.jsonl": '{"n":"1"}\n{"n": 2, "opt": {"lr": 1e-1}, "tags": [1, null]}\n',
    }.items():
        sources[0].write_text("n\n1\n")
        sources[1].write_text('{"n": 2, "opt": {"lr": 1e-1}, "tags": [1, null]}\r\n\n')
        assert merge_rows(sources, tmp_path / target, move=move) == 2
        assert (tmp_path / target).read_text() == merged


@copy_and_move
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n,a\n2,3\n3,4,5\n", "b.csv, line 3"),
        ("n,n\n2,3\n", "b.csv, line 1"),
        ("N\n2\n", "b.csv: 'N' differs"),
    ],
)
def test_a_source_that_cannot_be_merged_stays_as_it_was(tmp_path, move, text, cause):
    (tmp_path / "a.csv").write_text("n\n1\n")
    (tmp_path / "b.csv").write_text(text)
    with pytest.raises(LogFileError, match=cause):
        merge_rows(tmp_path, tmp_path / "all.csv", move=move)
    assert (tmp_path / "b.csv").read_text() == text
    assert visible(tmp_path) == ["all.csv" if move else "a.csv", "b.csv"]
    assert move or len(os.listdir(tmp_path)) == 2


def test_a_copy_replaces_its_target_only_when_asked_and_never_reads_it(tmp_path):
    write_rows(tmp_path / "a.csv", numbered([1]))
    with row_writer(tmp_path / "all.csv") as log:
        log(n=0, old=1)
        with pytest.raises(FileExistsError, match="overwrite"):
            merge_rows(tmp_path, tmp_path / "all.csv")
        assert merge_rows(tmp_path, tmp_path / "all.csv", overwrite=True) == 1
        log(n=2)
    assert (tmp_path / "all.csv").read_text() == "n\n1\n2\n"


def test_a_copy_does_not_replace_a_target_that_appears_meanwhile(tmp_path):
    write_rows(tmp_path / "a.csv", numbered([1]))
    target = tmp_path / "all.csv"
    with pytest.raises(FileExistsError):
        merge_rows(tmp_path, target, on_row=lambda row: target.write_text("theirs"))
    assert target.read_text() == "theirs"


def test_a_copy_can_be_compressed_and_makes_its_folder(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n")
    assert merge_rows(tmp_path / "a.csv", tmp_path / "new" / "all.tsv.gz") == 0
    assert gzip.decompress((tmp_path / "new" / "all.tsv.gz").read_bytes()) == b"a\tb\n"
    assert os.listdir(tmp_path / "new") == ["all.tsv.gz"]


@pytest.mark.parametrize("seed", range(12))
def test_any_rows_through_writes_widening_rotation_and_merging_read_back_the_same(tmp_path, seed):
    rng = random.Random(seed)
    names = list({text.casefold(): text for text in [f"c{random_text(rng)}" for _ in range(5)]}.values())
    shards = {
        tmp_path / f"shard{n}.csv": {
            "delimiter": rng.choice(",;\t|:"),
            "encoding": rng.choice(["utf-8", "utf-8-sig", "utf-16"]),
            "terminator": rng.choice(["\n", "\r\n"]),
            "maxBytes": rng.choice([0, 150, 400]),
            "use_gzip": rng.random() < 0.5,
        }
        for n in range(3)
    }
    moved, copied, written = tmp_path / "moved" / "all.tsv", tmp_path / "copied" / "all.csv", []
    for _ in range(10):
        rows = [
            {"n": len(written) + n}
            | {name: rng.choice([random_text(rng), rng.random(), None]) for name in rng.sample(names, 2)}
            for n in range(rng.randint(1, 6))
        ]
        path = rng.choice(list(shards))
        write_rows(path, rows, **shards[path])
        written += rows
        if rng.random() < 0.3:
            merge_rows(rng.choice([path, tmp_path]), moved, move=True)
    write_rows(moved, [{"n": len(written)}])
    sources = [moved, tmp_path] if visible(tmp_path) != ["moved"] else moved
    assert merge_rows(sources, copied) == len(written) + 1
    found = sorted(read_rows(copied), key=lambda row: int(row["n"]))
    for row, original in zip(found, written, strict=False):
        assert row == {name: as_read(original.get(name)) for name in row | original}
