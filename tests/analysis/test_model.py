"""Small inputs with their right curves. `runs` has each run's values of a metric, in the order of steps."""

import json
from pathlib import Path

import pytest

from loghandlers import read_curves

pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

CASES = json.loads(Path(__file__).with_name("runs.json").read_text())
MORE = {  # the files, and each run's values of `loss`
    "an adapter's resume before the first logged step": (
        "from_step,step,loss 0,10,9 ,20,8 5,10,7 ,20,6", [[7, 6]]),
    "an adapter's resume that lands past the abandoned steps": (
        "from_step,step,loss 0,1,9 ,2,8 ,3,99 3,4,6 ,5,5", [[9, 8, 6, 5]]),
    "an adapter's second trial, after one step": ("from_step,step,loss 0,1,9 0,1,5 ,2,4", [[5, 4], [9]]),
    "trials with a schedule": (
        "lr,step,loss 1,1,4 0.5,2,3 0,3,2 0.2,1,7 0.1,2,6 0,3,5", [[4, 3, 2], [7, 6, 5]]),
    "trials at once, by a column of any name": (
        "alpha,step,loss 3,1,9 7,1,5 7,2,4 3,2,8 3,3,7 7,3,3", [[5, 4, 3], [9, 8, 7]]),
    "trials with different metrics": (
        "step,loss,aux 1,9,1 2,8,1 3,7,2 4,6,1 1,5, 2,4, 3,3,", [[5, 4, 3], [9, 8, 7, 6]]),
    "trials that log at different intervals": (
        "step,loss 1,9 2,8 3,7 4,6 5,5 2,4 4,3", [[4, 3], [9, 8, 7, 6, 5]]),
    "a row of results for each trial": ("trial,step,loss a,100,3 b,80,1 c,120,2", [[1], [2], [3]]),
    "a rate for each task of srun": ("rank,lr,step,loss 0,1,1,4 1,2,1,6 0,1,2,3 1,2,2,5", [[4, 3], [6, 5]]),
    "ranks that state their own device": (
        "rank,device,lr,step,loss 0,a,1,, 1,b,1,, 0,,,1,4 1,,,1,6 0,,,2,3 1,,,2,5", [[5, 4]]),
    "workers by pid, resumed on fewer": (
        "pid,step,loss 7,1,4 8,1,6 7,2,3 8,2,5 7,3,99 8,3,99 9,3,2 9,4,1", [[5, 4, 2, 1]]),
    "jobs of an array in one file": (
        "job,rank,step,loss 7_1,0,1,4 7_2,0,1,6 7_1,0,2,3 7_2,0,2,5", [[4, 3], [6, 5]]),
    "a rank that had not passed the checkpoint": (
        "rank,step,loss 0,1,4 1,1,6 0,2,3 1,2,5 0,3,99 1,3,4 0,3,2 0,4,1 1,4,3", [[5, 4, 3, 2]]),
    "a resume on more ranks": ("rank,step,loss 0,1,4 0,2,3 0,3,99 1,3,4 0,3,2 0,4,1 1,4,3", [[4, 3, 3, 2]]),
    "a resume with gradient accumulation": ("step,loss 1,4 1,2 2,9 2,9 3,9 2,3 2,1 3,2 3,0", [[3, 2, 1]]),
    "trials with gradient accumulation": ("step,loss 1,4 1,2 2,3 2,1 1,9 1,7 2,6 2,4", [[3, 2], [8, 5]]),
    "a resume in an epoch that counts its own steps": (
        "epoch,step,loss 0,1,9 0,2,8 0,3,7 1,1,6 1,2,99 1,3,99 1,2,5 1,3,4", [[9, 8, 7, 6, 5, 4]]),
    "a spreadsheet's row of sums": ("trial,step,loss a,1,2 a,2,1 Total,3,3", [[2, 1]]),
    "two rows that changed places": ("step,loss 1,5 2,4 4,2 3,3 5,1 6,0 7,0 8,0", [[5, 4, 3, 2, 1, 0, 0, 0]]),
    "a resumed file whose name sorts first": (
        {"again.csv": "step,loss 3,3 4,2", "first.csv": "step,loss 1,5 2,4 3,99"}, [[5, 4, 3, 2]]),
    "a file that spells its columns otherwise": (
        {"m.0.csv": "rank,step,loss 0,1,4 0,2,2", "m.1.csv": "Rank,Step,Loss 1,1,6 1,2,4"}, [[5, 3]]),
    "the same records as CSV and as JSON lines": (
        {"m.csv": "step,loss 1,2 2,1", "m.jsonl": '{"step":1,"loss":2} {"message":"x"} {"step":2,"loss":1}'},
        [[2, 1]]),
    "validation on two data sets": (
        "step,train,set,loss 1,9,, 2,8,, 2,,a,5 2,,b,7 3,7,, 4,6,, 4,,a,4 4,,b,6 5,5,,", [[5, 4], [7, 6]]),
    "validation that counts epochs in its own file": (
        {"t.csv": "epoch,step,n 0,1,1 0,2,2 1,3,3 1,4,4", "v.csv": "epoch,loss 0,5 1,4"}, [[5, 4]]),
    "a late evaluation at a step that has a value": (
        "step,n,loss 1,1, 2,2, 2,,5 3,3, 4,4, 4,,4 5,5, 2,,9", [[5, 4]]),
}  # fmt: skip
CASES += [
    {"case": case, "files": files, "metric": "loss", "runs": runs} for case, (files, runs) in MORE.items()
]


def runs_of(metric, path=".", **options):
    frame = read_curves(path, **options).dropna(subset=metric)
    groups = [some for _, some in frame.groupby("run")] if "run" in frame else [frame]
    return sorted(some[metric].tolist() for some in groups)


@pytest.mark.parametrize("case", CASES, ids=[case["case"] for case in CASES])
def test_each_input_gives_its_curves(write, capsys, case):
    write(case["files"])
    assert runs_of(case["metric"]) == sorted(case["runs"])
    assert capsys.readouterr().err == ""


def test_runs_at_once_that_nothing_tells_apart_are_refused(write):
    write("step,loss,batch 1,9,0 2,8,0 3,7,0 1,5,1 4,6,0 2,4,1 5,5,0 3,3,1")
    with pytest.raises(ValueError, match=r"goes back and forth.*--by and one of batch"):
        read_curves(".")
    assert list(read_curves(".", by="batch")["batch"].unique()) == [0, 1]


def test_steps_count_on_across_epochs(write):
    write("epoch,step,loss 0,0,9 0,10,8 1,0,7 1,10,6 2,0,5")
    assert list(read_curves(".")["step"]) == [0, 10, 20, 30, 40]


def test_another_x_keeps_the_runs_and_their_resumes(write):
    write("step,tokens,loss,val 1,10,9, 2,20,99, 3,30,99, 2,25,8, 2,,,5 3,35,7,")
    assert read_curves(".", x="tokens").set_index("tokens")[["loss", "val"]].stack().dropna().to_dict() == {
        (10, "loss"): 9, (25, "loss"): 8, (25, "val"): 5, (35, "loss"): 7,
    }  # fmt: skip


def test_a_step_with_two_readings_is_refused(write):
    write('step,loss 750,1.5 "1,000",0.5')
    with pytest.raises(ValueError, match=r"column 'step'.*'1,000'"):
        read_curves(".")


def test_saved_dates_are_ordered_as_dates(tmp_path):
    (tmp_path / "m.csv").write_text("time,loss\n02/04/2026 09:00,1\n13/03/2026 14:30,2\n")
    assert runs_of("loss", tmp_path) == [[2, 1]]
