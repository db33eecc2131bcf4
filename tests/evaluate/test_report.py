import json

import pytest
import torch

from sproutlm.errors import UserError
from sproutlm.evaluate.attention import attention_maps
from sproutlm.evaluate.choices import read_choices
from sproutlm.evaluate.report import write_report
from sproutlm.evaluate.score import Score, mean_score
from sproutlm.evaluate.suite import Result
from sproutlm.generate.engine import Completion
from sproutlm.model.folder import load_model
from tests.browser import MARKUP, needs_browser, opened
from tests.parts import SHAPES, model, tokenizer


def test_intervals_match_the_textbook_values():
    assert mean_score([1] * 81 + [0] * 182).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Wilson's
    assert mean_score([0] * 20).interval == pytest.approx((0, 0.1611), abs=1e-4)
    assert mean_score([2, 4, 6, 8]).interval == pytest.approx((2.4697, 7.5303), abs=1e-3)


def test_attention_maps_are_causal_distributions():
    maps = attention_maps(model(**SHAPES["qwen3"]), list(range(10, 19)))
    assert maps.shape == (2, 4, 9, 9) and not maps.triu(1).any()
    torch.testing.assert_close(maps.sum(-1), torch.ones(2, 4, 9))


def first_choice(tmp_path, choices, answer):
    (tmp_path / "a.json").write_text(json.dumps({"question": "Which?", "choices": choices, "answer": answer}))
    return tokenizer().decode(read_choices(tmp_path / "a.json", tokenizer())[0][0].ids)


@pytest.mark.parametrize("answer", [1, "1", "B", "queen"])
def test_the_right_choice_is_named_in_any_usual_way(tmp_path, answer):
    assert first_choice(tmp_path, ["king", "queen", "lord"], answer) == "Which? queen"


def test_an_answer_that_could_be_an_index_or_a_text_is_refused(tmp_path):
    with pytest.raises(UserError, match="names 2 of the choices"):
        first_choice(tmp_path, ["1", "2"], "1")


@needs_browser
def test_the_pipelines_report_shows_everything(finished):
    with opened((finished.root / "metrics/report.html").as_uri()) as page:
        assert f"{finished.json('metrics/eval.json')['grpo']['bits_per_byte']:.2f}"[:3] in page.inner_text("#scores")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
        assert page.locator("#answers tbody td").count() == 16
        assert page.locator("svg rect").count() == 2 * 24 * 25 // 2
        assert "Step 20" in page.inner_text("body")


@needs_browser
def test_model_output_stays_text(finished, tmp_path):
    base = load_model(finished.root / "models/pretrain")
    base.history[-1] |= {"data": MARKUP, "samples": {"1": MARKUP}}
    results = {"sft": Result({"reward": Score(1.0)}, {MARKUP: Completion([], MARKUP, True)})}
    write_report(
        results, base, base.tokenizer.encode(MARKUP), finished.root / "metrics/curves", tmp_path / "report.html"
    )
    with opened((tmp_path / "report.html").as_uri()) as page:
        assert page.inner_text("body").count(MARKUP) == 4
        assert page.locator("script").count() == 0
