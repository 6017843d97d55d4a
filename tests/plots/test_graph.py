"""The drawing of graphs: layouts, colours and marks."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import optlti as ol
from optlti.analysis.drawing import graph_of
from optlti.plots.canvas import Canvas
from optlti.plots.graph import draw_graph


@pytest.mark.parametrize(
    "graph",
    [nx.grid_2d_graph(30, 25), nx.cycle_graph(40), nx.path_graph(9), nx.path_graph(2)],
    ids=["grid", "ring", "path", "pair"],
)
def test_distances_in_the_layout_follow_the_hops(graph):
    places = graph_of(ol.network(graph)).places
    hops = nx.floyd_warshall_numpy(graph) if len(graph) < 100 else None
    if hops is None:
        hops = abs(np.array(graph)[:, None] - np.array(graph)).sum(axis=2)
    ratios = abs(places[:, None] - places)[hops > 0] / hops[hops > 0]
    assert 0.55 < ratios.min() <= ratios.max() < 1.5


def test_twins_and_separate_parts_get_places_of_their_own():
    graph = nx.disjoint_union_all([nx.star_graph(8), nx.complete_graph(5), nx.empty_graph(1)])
    places = graph_of(ol.network(graph, leaders=[0, 9, 14])).places
    assert (abs(places[:, None] - places) + np.eye(15)).min() > 0.4


@pytest.mark.parametrize("sides", [7, (4, 5), (3, 1, 4, 5), (2, 3)])
def test_a_torus_has_short_edges_only(sides):
    graph = graph_of(ol.torus(sides))
    assert len(set(graph.places)) == len(graph.places)
    for path in draw_graph(graph, Canvas(None, None, [""], {})).lines[1, 0][0].get_paths():
        assert np.nanmax(np.hypot(*np.diff(path.vertices, axis=0).T)) <= 1


def test_positions_come_by_label_or_in_order():
    net = ol.network(nx.Graph(["ab", "bc"]), leaders=["b"])
    pos = {"c": (2, 1), "a": (0, 0), "b": (1, 5)}
    for given in (pos, pd.DataFrame(pos).T, [pos[node] for node in "abc"]):
        assert graph_of(net, given).places.tolist() == [0, 1 + 5j, 2 + 1j]
    with pytest.raises(ValueError, match="no place for the node 'b'"):
        graph_of(net, {"a": (0, 0)})
    with pytest.raises(ValueError, match="leaders included"):
        graph_of(net, np.zeros((2, 2)))
    with pytest.raises(ValueError, match="edges, past the"):
        graph_of(ol.torus(10**6, 2))


def test_widths_and_marks():
    graph = graph_of(ol.network(nx.cycle_graph(4), leaders=[2]))
    plot = draw_graph(
        graph, Canvas(None, "$chosen", [""], {}), edges=np.r_[1, np.nan, 2, 3],
        widths=np.array([1, 0, -2, 4]), marked_nodes=[1],
    )  # fmt: skip
    plot.figure.canvas.draw()
    assert np.argsort(plot.lines[1, 0][0].get_linewidths()).tolist() == [1, 0, 2, 3]
    assert {text.get_text() for text in plot.legend.texts} == {"leader", r"\$chosen"}


def test_buried_edges_are_left_out_of_the_same_picture():
    net, pictures, counts = ol.network(nx.barbell_graph(200, 0)), [], []
    for style in ({}, {"alpha": 1}):
        plot = ol.network_plot(net, **style)
        plot.figure.canvas.draw()
        pictures.append(np.asarray(plot.figure.canvas.buffer_rgba(), dtype=int))
        counts.append(len(plot.lines[1, 0][0].get_paths()))
    assert counts[0] < counts[1] / 2 and counts[1] == net.edge_count
    assert abs(pictures[0] - pictures[1]).max() < 24
