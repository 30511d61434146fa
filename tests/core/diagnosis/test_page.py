import itertools
import json
import random
from html.parser import HTMLParser

from epkit.diagnosis.layout import lay_out
from epkit.diagnosis.page import placement_page
from epkit.loading import load_model
from tests.support.models import floats, make_model, node
from tests.support.providers import NumpyFactory, operators, session_on


def test_edges_point_down_and_no_nodes_overlap():
    choose = random.Random(0).choices
    values, nodes = ["x"], []
    for i in range(500):
        nodes.append(node("Add", " ".join(choose(values[-150:], k=2)), f"n{i}", name=f"n{i}"))
        values.append(f"n{i}")
    graph = load_model(
        make_model(nodes, {"x": floats(2)}, " ".join(values[1:])).SerializeToString()
    ).graph
    spots = lay_out(graph, set(values))
    for each in nodes:
        assert set(spots[each.name].after) == set(each.input) - {"x"}
        assert all(spots[source].row < spots[each.name].row for source in spots[each.name].after)
    places = sorted((spot.row, spot.column) for spot in spots.values())
    assert all(a[0] < b[0] or b[1] - a[1] > 0.98 for a, b in itertools.pairwise(places))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.scripts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        if self.cdata_elem == "script":
            self.scripts.append(data)


def page_with(name):
    nodes = [
        node("Neg", "x", "a", name=name),
        node("Identity", "a", "b", name="idle"),
        node("Abs", "b", "y", name="abs"),
    ]
    model = make_model(nodes, {"x": floats(2)}, "y")
    placement = session_on(model, NumpyFactory(operators("Abs"))).placement()
    return Page(placement_page(load_model(model.SerializeToString()).graph, placement, name))


def test_names_stay_text_and_the_page_stands_alone():
    name = '</script><img src=x onerror="alert(1)"><!-- $script \u2028'
    page = page_with(name)
    assert page.tags == page_with("plain").tags
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.tags)
    data = json.loads(page.scripts[0])
    assert data["title"] == data["nodes"][0]["name"] == name
    assert data["spots"] == [[0, 0, 0, []], [2, 0, 1, [0]]]
