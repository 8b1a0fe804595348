import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import auc, roc_auc_score

from truegauge.metrics.predictions import Predictions
from truegauge.report.charts import figures, prediction_charts
from truegauge.report.charts.inline import Drawing
from truegauge.report.charts.layers import BLUE, Annotation, Axis, Chart, Hint, Line, Row, intervals
from truegauge.report.charts.scales import Scale
from truegauge.report.page import (
    Cell,
    Headline,
    Heatmap,
    Link,
    Note,
    Picture,
    Section,
    Snippet,
    TextTable,
    page,
    with_headline,
    without_links,
)
from truegauge.validation.intervals import Estimate
from truegauge.wording import span

SCRIPT = '"><script>alert(1)</script>'


def test_all_text_is_escaped():
    marks = [Line([0, 1], [0, 1], label=SCRIPT), Annotation(SCRIPT)]
    chart = Chart(Axis(SCRIPT), Axis(SCRIPT, rows=[SCRIPT]), marks, [Hint(SCRIPT, y=0)])
    blocks = [
        SCRIPT,
        TextTable([SCRIPT] * 4, [[f"{SCRIPT}\n{SCRIPT}"]], folded=SCRIPT),
        Picture(chart, SCRIPT, SCRIPT),
        Picture(Heatmap([SCRIPT], [SCRIPT], [[Cell(SCRIPT, SCRIPT, 1)]], BLUE, SCRIPT, SCRIPT), SCRIPT),
        Note(SCRIPT, f"`{SCRIPT}`", SCRIPT),
        Snippet(SCRIPT),
    ]
    verdict, sections = (
        Headline(SCRIPT, SCRIPT, detail=SCRIPT),
        [Section(SCRIPT, blocks), Section("Empty", [])],
    )
    html = page(SCRIPT, verdict, sections, facts={SCRIPT: SCRIPT}, links=[Link(SCRIPT, SCRIPT)])
    assert "<script" not in html and "`" not in html
    assert html.count("&lt;script&gt;") == 43
    assert "Empty" not in html


def test_a_written_page_takes_another_verdict_and_sheds_its_links():
    def written(verdict, links=()):
        return page("churn", verdict, [Section("More", ["Text."])], links=links)

    first, second = Headline("</div> First.", "Wait.", "bad"), Headline(r"Second \1.", "Go.", "good", "Why.")
    assert with_headline(written(first), second) == written(second)
    assert 'href="a.html' not in without_links(written(first, [Link("Report", "a.html")]))


@pytest.mark.parametrize(
    ("axis", "start", "end", "texts"),
    [
        (Axis(kind="percent"), 0, 0.11, ["0.0%", "2.5%", "5.0%", "7.5%", "10.0%"]),
        (Axis(kind="whole"), 0.5, 1.5, ["1"]),
        (Axis(), -900, 3100, ["0", "1,000", "2,000", "3,000"]),
        (Axis(kind="log"), 0.9, 11, ["1", "2", "5", "10"]),
        (Axis(kind="date"), 0.5, 4, ["Jan 02\n1970", "Jan 03\n1970", "Jan 04\n1970", "Jan 05\n1970"]),
    ],
)
def test_ticks_say_exactly_where_they_are(axis, start, end, texts):
    assert list(Scale(axis, start, end).ticks(5).values()) == texts


def test_an_interval_has_equal_decimals():
    assert span(0.76923, 0.8) == "0.7692 to 0.8000"
    assert span(-0.00004, 0.5) == "-0.00004 to 0.50000"
    assert span(950.2, 12345.6) == "950 to 12,346"
    assert str(Estimate(0.79, 0.76923, 0.8)) == "0.7900 (95% interval 0.7692 to 0.8000)"


def test_an_undefined_value_leaves_a_gap_in_a_line():
    line = Line(range(5), [0, 1, np.nan, 1, 0])
    drawn = Drawing(Chart(Axis(limits=(0, 4)), Axis(limits=(0, 1)), [line])).stretched
    assert 'd="M0 1000L250 0M750 0L1000 1000"' in drawn


@pytest.mark.slow
def test_no_page_loads_matplotlib():
    pages = ("evaluation", "monitor", "gate", "experiment", "replay", "audit", "overview")
    imports = ", ".join(f"truegauge.report.pages.{name}" for name in pages)
    code = f"import sys, {imports}; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_labels_in_a_chart_stay_text(recwarn):
    labels = ["$5 to $10", r"$\frac{$", "<b>&", "日本語", "a\x01b"]
    drawn = figures.svg(figures.figure([[intervals([Row(label, 1, 0, 2) for label in labels], Axis())]]))
    texts = [each.text for each in ElementTree.fromstring(drawn).iter("{http://www.w3.org/2000/svg}text")]
    assert texts[-5:] == [*labels[:4], "a b"]
    assert not recwarn


def test_a_curve_of_many_rows_is_thinned_without_changing_its_area():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.3, 10, 300_000)
    truth = (rng.random(len(chances)) < chances).astype(int)
    predictions = Predictions(truth, (chances > 0.1) * 1, np.c_[1 - chances, chances], None, 2)
    [curve] = [layer for layer in prediction_charts.roc(predictions, ["no", "yes"]).layers[:2] if layer.label]
    x, y = curve.x, curve.y
    assert len(x) <= 600
    assert abs(auc(x, y) - roc_auc_score(truth, chances)) < 1e-4
