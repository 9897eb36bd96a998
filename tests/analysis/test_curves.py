import math

import pytest

from loghandlers import read_curves

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")


@pytest.fixture
def curves(tmp_path):
    """The curves of some files, as lists. A space in a file's text stands for a line end."""

    def curves(files, path="", **options):
        for name, text in ({"m.csv": files} if isinstance(files, str) else files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace(" ", "\n") + "\n")
        frame = read_curves(tmp_path / path, **options)
        return {name: [None if pd.isna(value) else value for value in frame[name]] for name in frame}

    return curves


def test_training_and_validation_rows_of_a_step_are_joined(curves):
    text = "epoch,step,loss,val,note 0,1,4,,a 0,2,3,,b 0,2,,9,c 1,3,2,,d"
    assert curves(text) == {"step": [1, 2, 3], "epoch": [0, 0, 1], "loss": [4, 3, 2], "val": [None, 9, None]}


def test_a_resumed_run_gives_one_curve(curves, capsys):
    assert curves("step,loss 1,9 2,8 3,7 4,6 2,5 3,4") == {"step": [1, 2, 3], "loss": [9, 5, 4]}
    assert capsys.readouterr().err == ""


def test_ranks_are_averaged_unless_kept_apart(curves):
    text = "rank,step,loss,lr 10,1,1,0.1 2,1,2,0.1 0,1,6,0.1 2,2,nan,0.1 10,2,1,0.1"
    assert curves(text) == {"step": [1, 2], "loss": [3, None], "lr": [0.1, 0.1]}
    apart = curves(text, by="rank")
    assert (apart["rank"], apart["loss"]) == ([0, 2, 2, 10, 10], [6, 2, None, 1, 1])


def test_a_rank_that_resumes_in_another_file_replaces_its_steps(curves):
    files = {"m-99.csv": "rank,step,loss 0,1,9 0,2,8 0,3,7", "m-100.csv": "rank,step,loss 0,2,1"}
    assert curves(files) == {"step": [1, 2], "loss": [9, 1]}


def test_a_column_names_the_run_if_there_are_several(curves):
    text = "trial,step,loss a,1,4 a,2,3 b,1,2 b,2,1"
    assert curves(text)["run"] == ["trial=a", "trial=a", "trial=b", "trial=b"]
    assert curves(text, by="trial") == {"trial": [*"aabb"], "step": [1, 2, 1, 2], "loss": [4, 3, 2, 1]}


def test_runs_are_kept_apart_by_name_or_by_a_setting(curves, capsys):
    files = {
        "a/m.csv": "step,loss 1,4 2,4", "a/params.csv": "lr 0.2",
        "b/m.csv": "step,loss 1,2 2,2", "b/params.csv": "lr 0.1",
    }  # fmt: skip
    assert curves(files, "*", by="run") == {"run": [*"aabb"], "step": [1, 2, 1, 2], "loss": [4, 4, 2, 2]}
    assert curves(files, by=["lr"])["loss"] == [2, 2, 4, 4]
    assert curves(files) == curves(files, by="run")
    assert capsys.readouterr().err == ""


def test_x_may_be_any_column_a_time_or_the_row(curves):
    assert curves("tokens,loss 10,2 20,1", x="tokens") == {"tokens": [10, 20], "loss": [2, 1]}
    assert curves("Value,Step 2,10 1,20") == {"Step": [10, 20], "Value": [2, 1]}
    assert curves("n,loss 5,2 5,1")["row"] == [1, 2]
    assert curves("time,loss 2026-01-01T00:00:01+00:00,2") == {
        "time": [pd.Timestamp("2026-01-01T00:00:01Z")],
        "loss": [2],
    }


def test_numbers_with_a_unit_count_and_stray_text_is_reported(curves, capsys):
    assert curves("step,size,loss 1,900M,1 2,8.03B,oops 3,9B,inf") == {
        "step": [1, 2, 3],
        "size": pytest.approx([9e8, 8.03e9, 9e9]),
        "loss": [1, None, math.inf],
    }
    assert "'oops'" in capsys.readouterr().err


def test_a_run_that_has_just_begun_has_no_rows(curves):
    assert not any(curves("step,loss").values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "stp"}, "these do: step, loss"),
        ({"by": "trial"}, "no column 'trial'"),
        ({"by": "step"}, "both"),
    ],
)
def test_a_wrong_column_is_named(curves, options, message):
    with pytest.raises(ValueError, match=message):
        curves("step,loss 1,2", **options)
