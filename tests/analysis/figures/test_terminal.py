import pytest

from loghandlers.cli.main import main

pytest.importorskip("uniplot")
cell_len = pytest.importorskip("rich.cells").cell_len


@pytest.fixture
def plot(tmp_path, monkeypatch, capsys):
    def draw(table, *arguments, width=80):
        monkeypatch.setenv("COLUMNS", str(width))
        (tmp_path / "m.csv").write_text(table, encoding="utf-8")
        assert main(["plot", str(tmp_path / "m.csv"), *arguments]) == 0
        lines = capsys.readouterr().out.splitlines()
        assert max(map(cell_len, lines)) <= width
        return lines

    return draw


def dots_in(lines):
    """Give each row's label, and the columns of its box that have dots."""
    rows = (line.split("│") for line in lines if "│" in line)
    return [(label.strip(), [n for n, letter in enumerate(box) if letter != " "]) for label, box, _ in rows]


def test_a_line_passes_its_labels_where_it_has_their_values(plot):
    lines = plot("step,score\n" + "".join(f"{step},{step}\n" for step in range(101)))
    assert lines[-1].split() == ["0", "step", "100"]
    columns = lines[1].count("─")
    labelled = {int(label): dots for label, dots in dots_in(lines) if label}
    assert len(labelled) >= 3
    for value, dots in labelled.items():
        assert min(dots) - 1 <= value / 100 * columns <= max(dots) + 1


def test_a_single_point_is_drawn(plot):
    assert sum(len(dots) for _, dots in dots_in(plot("step,loss\n5,1\n"))) == 1


def test_a_line_with_no_finite_value_is_only_a_cross(plot):
    lines = plot("step,loss\n1,nan\n2,inf\n")
    assert not any(dots for _, dots in dots_in(lines))
    assert "\N{MULTIPLICATION SIGN}" in lines[-2]


def test_what_leaves_the_axis_is_marked_on_the_border(plot):
    rows = "a,0,2\na,1,1\na,2,0.5\na,3,0.2\nb,0,2\nb,1,2e35\nb,2,nan\n"
    lines = plot("trial,step,loss\n" + rows)
    top, bottom = (next(line for line in lines if corner in line) for corner in "┌└")
    assert 20 < top.index("▲") < 35 < 45 < bottom.index("\N{MULTIPLICATION SIGN}") < 60


@pytest.mark.parametrize("width", [20, 80, 200])
@pytest.mark.parametrize("arguments", [[], ["--log"], ["-x", "time"]])
def test_any_values_fit_any_window(plot, width, arguments):
    rows = "".join(
        f"2026-03-01T12:00:0{n}Z,{n},{1e300 * n},{1e-300 * n},{2.3 + n * 1e-9},-{n}\n" for n in range(5)
    )
    lines = plot("time,step,huge,tiny,flat,模型\n" + rows, *arguments, width=width)
    assert "".join(lines).count("┌") == 4


def test_names_stay_text(plot):
    lines = plot("trial,step,[red]a\x1b[2J\n[/b]\x07,1,1\n:smile:,1,2\n", "--by", "trial")
    assert "[red]a\\x1b[2J" in lines[0]
    assert "[/b]\\x07" in lines[-1]
    assert ":smile:" in lines[-1]
