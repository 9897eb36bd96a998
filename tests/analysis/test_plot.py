import math
import subprocess
import sys
import time

import pytest

import loghandlers
from loghandlers.cli.main import main
from tests.row_logs import write_rows

pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
Figure = pytest.importorskip("matplotlib.figure").Figure

TABLE = """\
rank,step,time,loss,val_acc,note
10,0,2026-03-01T12:00:00+00:00,1.0,,warm
2,0,2026-03-01T12:00:01+00:00,2.0,,
2,1,2026-03-01T12:00:02+00:00,nan,,
2,2,2026-03-01T12:00:03+00:00,0.5,0.9,
10,1,2026-03-01T12:00:04+00:00,0,,
"""


@pytest.fixture
def plot(tmp_path, monkeypatch):
    """Runs the command, and gives the figure that it saved."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text(TABLE)
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: saved.append(self) or save(self, *a, **k))

    def plot(*arguments):
        assert main(["plot", *arguments]) == 0
        return saved.pop()

    return plot


def lines_of(panel):
    return [[(x, None if math.isnan(y) else y) for x, y in line.get_xydata()] for line in panel.lines]


def legend_of(figure):
    return [text.get_text() for legend in figure.legends for text in legend.texts]


def test_each_metric_has_a_panel_and_each_rank_a_line(plot, tmp_path):
    figure = plot("m.csv", "-o", "m.png")
    loss, accuracy = figure.axes
    assert [(panel.get_title(), panel.get_xlabel()) for panel in figure.axes] == [
        ("loss", "step"),
        ("val_acc", "step"),
    ]
    assert legend_of(figure) == ["rank 2", "rank 10"]
    assert lines_of(loss) == [[(0, 2), (1, None), (2, 0.5)], [(1, 0)], [(0, 1), (1, 0)]]
    assert [line.get_marker() for line in loss.lines] == ["o", "x", "o"]
    assert lines_of(accuracy) == [[(2, 0.9)]]
    assert accuracy.lines[0].get_color() == loss.lines[0].get_color() != loss.lines[2].get_color()
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")


def test_chosen_metrics_are_drawn_against_a_chosen_column(plot, tmp_path):
    (panel,) = plot("m.csv", "-x", "time", "-y", "val_acc", "-o", "pictures/m.svg").axes
    assert [str(x) for x in panel.lines[0].get_xdata()] == ["2026-03-01T12:00:03.000000"]
    assert b"<svg" in (tmp_path / "pictures" / "m.svg").read_bytes()


def test_shards_without_ranks_or_steps_get_a_line_each_against_the_row(plot, tmp_path):
    for number in range(11):
        (tmp_path / f"{number}.jsonl").write_text('{"$a_{$": 1}\n{"$a_{$": "NaN"}\n')
    figure = plot("*.jsonl", "-o", "m.png")
    assert legend_of(figure) == [f"{number}.jsonl" for number in range(11)]
    assert lines_of(figure.axes[0])[0] == [(1, 1), (2, None)]
    assert len({line.get_color() for line in figure.axes[0].lines}) == 11


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-y", "los"], "no column 'los' holds numbers; these do: loss, val_acc"),
        (["-x", "note"], "no column 'note' holds numbers or times"),
        (["--smooth", "2.5"], "smooth must be a number of points"),
        (["-o", "m.bmp"], ".png, .svg or .html"),
        (["--where", "run==other"], "no run meets the conditions"),
    ],
)
def test_a_wrong_choice_is_named(plot, tmp_path, capsys, arguments, message):
    assert main(["plot", "m.csv", "-o", "m.png", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["m.csv"]


def test_a_missing_matplotlib_is_named_with_the_remedy(plot, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["plot", "m.csv", "-o", "m.png"]) == 2
    assert "pip install 'loghandlers[analysis]'" in capsys.readouterr().err


def figure_of(folder, points, **options):
    (folder / "m.csv").write_text("step,loss\n" + "".join(f"{x},{y}\n" for x, y in points))
    return loghandlers.plot(folder / "m.csv", **options)


def test_a_long_curve_is_thinned_but_keeps_its_ends_spikes_and_gaps(tmp_path):
    odd = {123: 50.0, 20_000: -50.0, 31_000: math.inf}
    figure = figure_of(tmp_path, ((step, odd.get(step, math.sin(step))) for step in range(50_001)))
    points = dict(lines_of(figure.axes[0])[0])
    assert len(points) <= 6002
    assert (min(points), max(points), points[123], points[20_000], points[31_000]) == (
        0,
        50_000,
        50,
        -50,
        None,
    )


@pytest.mark.parametrize(("before", "checkpoint"), [(20, 10), (4, 1)])
def test_what_a_restart_replaced_is_drawn_apart_and_paler(tmp_path, before, checkpoint):
    first, second = [(x, 1) for x in range(before)], [(x, 2) for x in range(checkpoint, 30)]
    [panel] = figure_of(tmp_path, first + second).axes
    assert lines_of(panel) == [first[checkpoint:], first[:checkpoint] + second]
    assert [line.get_alpha() for line in panel.lines] == [0.25, None]


def test_rows_in_no_order_are_sorted(tmp_path):
    points = [(step * 37 % 100, step) for step in range(100)]
    assert lines_of(figure_of(tmp_path, points).axes[0]) == [sorted(points)]


def test_smoothing_and_a_logarithmic_axis(tmp_path):
    points = list(enumerate([2, 4, 8, 2]))
    [panel] = figure_of(tmp_path, points, smooth=2, log=True).axes
    assert (lines_of(panel), panel.get_yscale()) == ([points, list(enumerate([2, 3, 6, 5]))], "log")
    assert lines_of(figure_of(tmp_path, points, smooth=0.5).axes[0])[1][1] == (1, pytest.approx(10 / 3))
    assert lines_of(figure_of(tmp_path, points, smooth=50).axes[0]) == [points]
    assert figure_of(tmp_path, [(0, -1), (1, 0)], log=True).axes[0].get_yscale() == "linear"


def test_several_runs_are_named_by_their_settings_and_have_a_band(tmp_path):
    for run, lr in enumerate([0.1, 0.2]):
        write_rows(
            tmp_path / f"{run}/params.csv", [{"seed": run, "lr": lr, "model": "gpt", "out": f"out/{run}"}]
        )
        rows = [
            {"rank": rank, "step": step, "loss": run + rank * 2} for step in range(2) for rank in range(2)
        ]
        write_rows(tmp_path / f"{run}/m.csv", rows)
    figure = loghandlers.plot(tmp_path / "*", tmp_path / "m.svg")
    [panel] = figure.axes
    assert legend_of(figure) == ["lr=0.1", "lr=0.2"]
    assert lines_of(panel) == [[(0, 1), (1, 1)], [(0, 2), (1, 2)]]
    assert [set(band.get_paths()[0].vertices[:, 1]) for band in panel.collections] == [{0, 2}, {1, 3}]
    assert b"<svg" in (tmp_path / "m.svg").read_bytes()


def test_runs_are_chosen_and_joined_over_seeds(tmp_path):
    for lr in 0.01, 0.003, 0.05, 0.5:
        for seed in 0, 1:
            write_rows(tmp_path / f"{lr}-{seed}/params.csv", [{"lr": lr, "seed": seed}])
            rows = [{"step": n, "val/loss": lr * 1000 + 2 * seed, "val/acc": n, "loss": n} for n in range(2)]
            write_rows(tmp_path / f"{lr}-{seed}/m.csv", rows)
    figure = loghandlers.plot(tmp_path, y="val/*", mean_over="seed", where="lr<0.1", top=2)
    assert [panel.get_title() for panel in figure.axes] == ["val/loss", "val/acc"]
    assert legend_of(figure) == ["lr=0.003", "lr=0.01"]
    assert lines_of(figure.axes[0]) == [[(0, 4), (1, 4)], [(0, 11), (1, 11)]]
    bands = [set(band.get_paths()[0].vertices[:, 1]) for band in figure.axes[0].collections]
    assert bands == [{3, 5}, {10, 12}]


@pytest.mark.parametrize(("count", "name"), [(2, "W" * 200), (40, "a rather long name of a trial ")])
def test_the_legend_is_never_clipped(plot, tmp_path, count, name):
    (tmp_path / "m.csv").write_text("trial,step,loss\n" + "".join(f"{name}{n},1,{n}\n" for n in range(count)))
    figure = plot("m.csv", "--by", "trial", "-o", "m.png")
    legend, panel = figure.legends[0].get_window_extent(), figure.axes[0].get_window_extent()
    assert len(legend_of(figure)) == count
    assert figure.bbox.contains(*legend.min)
    assert figure.bbox.contains(*legend.max)
    assert panel.y0 > legend.y1
    assert panel.height > 2 * figure.dpi


@pytest.mark.slow
def test_watch_waits_for_the_job_and_redraws(tmp_path):
    def wait_for(title):
        while not ((tmp_path / "m.svg").exists() and f"<!-- {title} -->" in (tmp_path / "m.svg").read_text()):
            assert watcher.poll() is None
            time.sleep(0.05)

    command = [
        sys.executable,
        "-m",
        "loghandlers",
        "plot",
        tmp_path / "m.csv",
        "--watch",
        "-o",
        tmp_path / "m.svg",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watcher:
        try:
            assert "waiting" in watcher.stderr.readline()
            for name in "loss", "accuracy":
                write_rows(tmp_path / "m.csv", [{"step": 1, name: 1}])
                wait_for(name)
        finally:
            watcher.terminate()
