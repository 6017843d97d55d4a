import control as ct
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.signal

import optlti as ol

ANY_SYSTEM = [ol.pole_plot, ol.impulse_plot, ol.hump_plot, ol.gain_plot]
PLOTS = [*ANY_SYSTEM, ol.variance_plot, ol.root_locus_plot, ol.nyquist_plot]
NAME = r"_HB(beta=0.9) $\frac$ <b>"


def legend(plot):
    plot.figure.canvas.draw()
    return [text.get_text() for text in plot.legend.get_texts()]


@pytest.mark.parametrize("draw", PLOTS)
def test_lists_axes_and_labels(draw):
    settings, (_, ax) = dict(plt.rcParams), plt.subplots()
    net = ol.torus(6, dim=2)
    plot = draw([ol.heavy_ball(net), ol.nesterov(net)], ax=ax, label=["one", "two"])
    assert isinstance(plot, ct.ControlPlot) and plot.axes[0, 0] is ax and plot.lines.shape == (2, 1)
    assert [text.split(": peak")[0] for text in legend(plot)[:2]] == ["one", "two"]
    assert dict(plt.rcParams) == settings
    with pytest.raises(ValueError, match="give one each"):
        draw(ol.heavy_ball(net), label=["one", "two"])


@pytest.mark.parametrize("draw", PLOTS)
@pytest.mark.parametrize(
    "problem", [[[3]], ol.interval(1, 1e12), ol.spectrum([1e100, 1e102])], ids=str
)
def test_a_name_stays_text(draw, problem):
    assert NAME.replace("$", r"\$") in legend(draw(ol.heavy_ball(problem, name=NAME)))[0]


@pytest.mark.parametrize("draw", [plot for plot in PLOTS if plot is not ol.gain_plot])
def test_unstable_systems_can_be_drawn(draw):
    assert "delay" in legend(draw(ol.heavy_ball(ol.torus(8)).with_delay(1)))[0]


def mixed():
    return [
        ol.heavy_ball([[2, 1], [1, 50]]),
        ct.tf([1, 0], [1, -0.5], 0.1, name="sampled"),
        ct.ss(-np.eye(2), np.eye(2), [[1, 1]], [[0, 1]], name="mimo"),
        scipy.signal.dlti([1], [1, 0.5], dt=0.5),
    ]


@pytest.mark.parametrize("draw", ANY_SYSTEM)
def test_any_mix_of_models_gets_one_curve_each(draw):
    plot = draw(mixed())
    assert len(plot.lines) == 4
    assert "dt=0.1" in legend(plot)[1] and "continuous" in legend(plot)[2]


def test_sampled_systems_share_an_axis_of_time():
    (sampled,), (other,) = ol.impulse_plot(mixed()[1::2]).lines[:, 0]
    np.testing.assert_allclose(sampled.get_xydata()[:3], [[0, 1], [0.1, 0.5], [0.2, 0.25]])
    assert other.get_xdata()[1] == 0.5
    assert ol.gain_plot(mixed()[1::2]).lines[0, 0][0].get_xdata()[-1] == pytest.approx(np.pi / 0.1)


def test_a_continuous_pole_is_mapped_beside_discrete_ones():
    plot = ol.pole_plot([ct.tf(1, [1, -0.5], 0.1), ct.tf(1, [1, 1])])
    np.testing.assert_allclose(plot.lines[1, 0][0].get_offsets(), [[np.exp(-0.1), 0]])
    alone = ol.pole_plot(ct.tf(1, [1, 1]))
    assert alone.lines[0, 0][0].get_offsets().tolist() == [[-1, 0]]
    assert alone.axes[0, 0].get_xlabel() == "Re $s$"


def test_the_unit_circle_is_in_view_round_a_double_pole():
    _, ax = plt.subplots()
    ol.pole_plot(ol.heavy_ball(ol.interval(1, 100)).mode(1), ax=ax)
    assert (
        max(ax.get_xlim()[0], ax.get_ylim()[0]) < -1 and min(ax.get_xlim()[1], ax.get_ylim()[1]) > 1
    )


def test_many_poles_are_merged_into_few_markers():
    plot = ol.pole_plot(ol.nesterov(ol.spectrum(np.linspace(1, 1e4, 100_000))))
    assert 20 < len(plot.lines[0, 0][0].get_offsets()) < 200


def test_the_table_as_text_html_and_data():
    table = ol.compare([ol.heavy_ball(ol.interval(1, 1e14), name=NAME), *mixed()])
    assert NAME in str(table) and "1-2e-07" in str(table)
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;" in table._repr_html_()
    assert [row["time_base"] for row in table][1:] == ["discrete", "dt=0.1", "continuous", "dt=0.5"]
    assert [row["noise"] for row in table][1:3] == ["iterate", "input"]
    assert table.to_pandas().loc["sampled", "variance"] == pytest.approx(4 / 3)


HB = ol.heavy_ball([[2, 1], [1, 50]])
EVERY_KIND = {draw.__name__: lambda draw=draw, **ax: draw(HB, **ax) for draw in PLOTS} | {
    "flow's poles": lambda **ax: ol.pole_plot(ol.accelerated_flow(HB.problem), **ax),
    "run": lambda **ax: ol.simulate(HB, 20).plot(**ax),
    "envelope": lambda **ax: ol.envelope(HB).plot(**ax),
    "map": lambda **ax: ol.parameter_map(ol.heavy_ball, HB.problem).plot(**ax),
    "fronts": lambda **ax: ol.tradeoff(ol.heavy_ball, HB.problem, points=3).plot(**ax),
    "scaling": lambda **ax: ol.theory.torus_scaling(1).plot(**ax),
}


def assert_nothing_is_cut_off(figure):
    figure.draw_without_rendering()
    content, page = figure.get_tightbbox(), figure.bbox_inches
    assert (content.min >= page.min).all() and (content.max <= page.max).all()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_plot_works_with_python_control(kind):
    plot = EVERY_KIND[kind]()
    assert plot.lines.ndim == 2 and plot.lines.dtype == object
    for artists in plot.lines.flat:
        assert type(artists) is list and all(one.axes is plot.axes[0, 0] for one in artists)
    assert_nothing_is_cut_off(plot.figure)
    plot.set_plot_title("A title")
    plot.figure.tight_layout()
    assert plot.figure.get_suptitle() == "A title"
    assert_nothing_is_cut_off(plot.figure)
    assert ct.bode_plot(ct.tf(1, [1, 1])).figure is not plot.figure


@pytest.mark.parametrize("layout", [None, "tight", "constrained"])
@pytest.mark.parametrize("kind", ["pole_plot", "map"])
def test_a_colour_bar_fits_beside_the_callers_axes(kind, layout):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5), layout=layout)
    EVERY_KIND[kind](ax=left)
    figure.draw_without_rendering()
    assert left.get_tightbbox().x1 < right.get_tightbbox().x0
    assert figure.axes == [left, right]


@pytest.mark.parametrize(
    ("draw", "model"),
    [
        (ol.gain_plot, [ct.tf(gain, [1, -0.5], True) for gain in (1e300, 1e-300)]),
        (ol.gain_plot, ol.gradient_descent(np.diag([1, 3]), alpha=1e-300)),
        (ol.nyquist_plot, ct.tf(1e300, [1, -0.5], True)),
        (ol.nyquist_plot, ct.tf(1, [1, 1e-300])),
        (ol.impulse_plot, [ct.tf(1, [1, pole]) for pole in (1e300, 1e-300)]),
        (ol.pole_plot, ct.tf(1, [1, 1e-320])),
        (ol.impulse_plot, ct.tf(1e300, [1, 1])),
        (ol.root_locus_plot, ct.tf(1e300, [1, 1])),
        (ol.root_locus_plot, ct.tf([-1, 0], [1, 1])),  # a pole passes through infinity at λ = 1
        (ol.gain_plot, ct.tf(1, [1, 1e300])),
        (ol.nyquist_plot, ct.tf(1, [1, 1e300])),
        (ol.gain_plot, ol.gradient_flow(np.diag([1, 3]), alpha=1e300)),
    ],
)
def test_extreme_scales_are_drawn(draw, model):
    plot = draw(model)
    plot.figure.canvas.draw()
    assert np.isfinite(plot.axes[0, 0].axis()).all()


@pytest.mark.parametrize("start", [1e299, 1e-280])
def test_a_curve_of_extreme_size_fills_the_view(start):
    plot = ol.difference_equation([0.5]).plot([start], 4)
    plot.figure.canvas.draw()
    assert plot.lines[0, 0][0].get_ydata().tolist() == [start / 2**k for k in range(4)]
    assert start < plot.axes[0, 0].get_ylim()[1] < 2 * start


@pytest.mark.parametrize(
    "draw",
    [
        lambda: ol.gain_plot(ct.tf(1e305, [1, -0.5], True)),
        lambda: ol.difference_equation([0.5]).plot([1e-300]),
        lambda: ol.pole_plot(ct.tf(1, [1, 1e307])),
        lambda: ol.impulse_plot(ct.tf(1, [1, 1e-307])),
        lambda: ol.nyquist_plot(ct.tf(1, [1, 1e307])),
    ],
)
def test_what_matplotlib_cannot_show_is_refused(draw):
    with pytest.raises(ValueError, match="Rescale"):
        draw()
    assert not plt.get_fignums()


def test_overlaid_pole_maps_share_one_colour_bar():
    first = ol.pole_plot(ol.heavy_ball(np.diag([1, 9])))
    second = ol.pole_plot(ol.nesterov(np.diag([4, 100])), ax=first.axes)
    assert first.lines[0, 0][0].get_clim() == second.lines[0, 0][0].get_clim() == (1, 100)
    assert len(first.axes[0, 0].child_axes) == 1
    assert_nothing_is_cut_off(first.figure)


@pytest.mark.parametrize("kappa", [100, 1e8])
def test_a_nyquist_curve_has_no_kinks_and_its_ticks_stand_apart(kappa):
    plot = ol.nyquist_plot(ol.nesterov(ol.interval(1, kappa)))
    plot.figure.draw_without_rendering()
    ax, line = plot.axes[0, 0], plot.lines[0, 0][0]
    chords = np.diff(ax.transData.transform(line.get_xydata()) @ [1, 1j])
    chords = chords[abs(chords) > 0.01]
    assert abs(np.angle(chords[1:] / chords[:-1])).max() < 0.1
    low, high = ax.get_xlim()
    shown = [text for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high]
    boxes = [text.get_window_extent() for text in shown]
    assert len(boxes) > 3 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_nyquist_curve_meets_its_mirror_image():
    assert ol.nyquist_response(ct.tf(4, [1, 3, 3, 1])).response[0] == pytest.approx(4, abs=2e-3)


def test_the_root_locus_of_a_long_delay():
    method = ol.gradient_descent(ol.interval(1, 10), alpha=1e-3).with_delay(40)
    lines = ol.root_locus_plot(method).lines[0, 0]
    z = np.array([line.get_xydata() @ [1, 1j] for line in lines])
    gains = z**40 * (1 - z) / 1e-3  # each row of roots belongs to one λ
    np.testing.assert_allclose(gains, np.tile(gains[0].real, (41, 1)), rtol=1e-8)
    np.testing.assert_allclose(z.sum(axis=0), 1, rtol=1e-9)
    assert gains[0, [0, -1]] == pytest.approx([1, 10])
