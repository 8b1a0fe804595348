from xml.etree import ElementTree

import numpy as np
from sklearn.metrics import auc, roc_auc_score

from truegauge.metrics.predictions import Predictions
from truegauge.report import prediction_charts, style
from truegauge.report.page import Code, Note, Picture, Section, Table, page

SCRIPT = '"><script>alert(1)</script>'


def test_all_text_is_escaped():
    figure, _ = style.figure()
    blocks = [
        SCRIPT,
        Table([SCRIPT], [[f"{SCRIPT}\n{SCRIPT}"]], folded=SCRIPT),
        Picture(figure, SCRIPT, SCRIPT),
        Note(SCRIPT, SCRIPT, SCRIPT),
        Code(SCRIPT),
    ]
    html = page(SCRIPT, SCRIPT, [Section(SCRIPT, blocks), Section("Empty", [])], facts={SCRIPT: SCRIPT})
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 19
    assert "Empty" not in html


def test_labels_in_a_chart_stay_text(recwarn):
    labels = ["$5 to $10", r"$\frac{$", "<b>&", "日本語", "a\x01b"]
    figure, axes = style.figure()
    style.intervals(axes, labels, range(5), range(5), range(5))
    drawn = style.svg(figure)
    texts = [each.text for each in ElementTree.fromstring(drawn).iter("{http://www.w3.org/2000/svg}text")]
    assert texts[-5:] == [*labels[:4], "a b"]
    assert not recwarn


def test_a_curve_of_many_rows_is_thinned_without_changing_its_area():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.3, 10, 300_000)
    truth = (rng.random(len(chances)) < chances).astype(int)
    predictions = Predictions(truth, (chances > 0.1) * 1, np.c_[1 - chances, chances], None, 2)
    figure = prediction_charts.roc(predictions, ["no", "yes"])
    x, y = figure.axes[0].lines[-1].get_data()
    assert len(x) <= 600
    assert abs(auc(x, y) - roc_auc_score(truth, chances)) < 1e-4
