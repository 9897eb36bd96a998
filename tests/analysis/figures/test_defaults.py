"""The axes follow the healthy runs, and the metrics that tell most come first."""

import io
import math
import pickle

import pytest

import loghandlers

pytest.importorskip("matplotlib")

FALLING = [2 / (1 + step / 5) for step in range(50)]
EXPLODING = [2, 1.5, 1.2] + [10.0 ** (step * 0.75) for step in range(1, 48)]


@pytest.fixture
def panels(tmp_path):
    """Draws runs, each given as its metrics' values, and gives the panels by title."""

    def draw(*runs, **options):
        for number, run in enumerate(runs):
            lines = [",".join(["step", *run])]
            for step in range(max(map(len, run.values()))):
                cells = (values[step] if step < len(values) else "" for values in run.values())
                lines.append(",".join(map(str, [step, *cells])))
            (tmp_path / str(number)).mkdir()
            (tmp_path / str(number) / "m.csv").write_text("\n".join(lines) + "\n")
        figure = loghandlers.plot(tmp_path, **options)
        figure.savefig(io.BytesIO())
        return {panel.get_title(): panel for panel in figure.axes}

    return draw


def marks_of(panel, marker):
    return [x for line in panel.lines if line.get_marker() == marker for x in line.get_xdata()]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("metric", ["loss", "objective"])
@pytest.mark.parametrize(("healthy", "diverged"), [(3, 1), (1, 1), (1, 3)])
def test_runs_that_explode_leave_the_axis_and_are_marked(panels, metric, log, healthy, diverged):
    panel = panels(*[{metric: FALLING}] * healthy, *[{metric: EXPLODING}] * diverged, log=log)[metric]
    low, high = panel.get_ylim()
    assert 0 < low < FALLING[-1] < FALLING[0] < high < 20
    assert len(marks_of(panel, "^")) == diverged


@pytest.mark.parametrize(
    "bad",
    [
        [500 - step for step in range(50)],
        [2 + 4 * step for step in range(50)],
        [1e30] * 50,
        [2, 1e3, 1.7e308, -1.7e308, math.inf, math.nan],
        [*FALLING[:20], 1e6, *FALLING[21:]],
    ],
    ids=["high", "creeping", "stuck", "overflowing", "one spike"],
)
def test_other_ways_to_diverge(panels, bad):
    panel = panels({"loss": FALLING}, {"loss": bad})["loss"]
    assert 2 < panel.get_ylim()[1] < 5
    assert len(marks_of(panel, "^")) == 1


def test_a_run_that_explodes_late_is_in_view_until_then(panels):
    panel = panels({"loss": FALLING}, {"loss": [3 - step / 100 for step in range(48)] + [15, 2e35]})["loss"]
    assert 3 < panel.get_ylim()[1] < 4
    assert marks_of(panel, "^") == [48]


def test_a_single_run_that_explodes_keeps_its_start_in_view(panels):
    panel = panels({"loss": [*FALLING, *EXPLODING[3:]]})["loss"]
    assert 2 < panel.get_ylim()[1] < 3000
    assert marks_of(panel, "^")


def test_a_diverged_run_is_left_out_of_other_axes_unless_it_takes_little_room(panels):
    healthy = {"loss": FALLING, "grad_norm": FALLING, "acc": [0.2 + step / 70 for step in range(50)]}
    drawn = panels(healthy, {"loss": EXPLODING, "grad_norm": [90, 100] * 25, "acc": [0.1, 0.11] * 25})
    assert drawn["grad_norm"].get_ylim()[1] < 3
    assert drawn["acc"].get_ylim()[0] < 0.1


@pytest.mark.parametrize(
    ("metric", "runs"),
    [
        ("loss", [[11 * 0.8**step for step in range(50)], FALLING]),
        ("value_loss", [[0.1 + step for step in range(50)]] * 2),
        ("loss", [[1 - step for step in range(50)], FALLING]),
        ("reward", [[0.001, 0.002] * 25] * 2 + [[0.001 + step**3 for step in range(50)]]),
        ("lr", [[lr * value for value in FALLING] for lr in (1e-7, 1e-6, 1e-5, 1)]),
        ("tokens", [[4096 * step for step in range(20_000)]]),
        ("loss", [[0] * 50]),
    ],
)
def test_healthy_curves_are_never_cut(panels, metric, runs):
    low, high = panels(*({metric: values} for values in runs), y=metric)[metric].get_ylim()
    assert low < min(map(min, runs)) <= max(map(max, runs)) < high


def test_a_logarithmic_axis_has_room_for_losses_of_other_sizes(panels):
    panel = panels({"loss": FALLING}, {"loss": [100 * value for value in FALLING]}, log=True)["loss"]
    assert panel.get_ylim()[1] > 200


def test_a_run_of_nothing_but_nan_is_drawn_as_a_cross(panels):
    assert marks_of(panels({"loss": [math.nan] * 3}, log=True)["loss"], "x") == [0]


def test_losses_and_scores_come_before_runtimes_and_single_dots(panels, capsys):
    dots = ["train_runtime", "train_samples_per_second", "total_flos", "train_loss"]
    curves = [
        "eval_runtime",
        "eval_steps_per_second",
        "learning_rate",
        "grad_norm",
        "loss",
        "eval_f1",
        "eval_loss",
    ]
    drawn = panels({name: [1.5] for name in dots} | dict.fromkeys(curves, FALLING))
    assert list(drawn) == ["eval_loss", "loss", "eval_f1", "grad_norm", "learning_rate", "train_loss"]
    assert "drawing 6 of" in capsys.readouterr().err


def test_a_notebook_shows_the_figure_without_pyplot(panels):
    figure = pickle.loads(pickle.dumps(panels({"loss": FALLING})["loss"].figure))
    assert figure._repr_png_().startswith(b"\x89PNG")
