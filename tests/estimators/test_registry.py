"""A user's own estimator. The rule is the one that the manual walks through."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import fastsurf
from fastsurf.estimators import estimator_type, methods

MANUAL = Path(__file__).parents[2] / "docs/methods.md"


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    (tmp_path / "my_rule.py").write_text(
        re.search(r"```python\n# my_rule.py\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1]
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("my_rule", None)


def test_the_manuals_rule_recovers_a_ball_and_its_run_opens_again(on_path, ball_scene, small, monkeypatch):
    monkeypatch.chdir(on_path)
    fastsurf.train(
        ball_scene, "my_rule:Logistic", steps=300, overrides=small | {"estimator.gain": 3, "train.rays": 1024}
    )
    del sys.modules["my_rule"]
    mesh = fastsurf.load_run("runs/ball-my_rule-Logistic").mesh()
    assert np.abs(np.linalg.norm(mesh.vertices - [300, -200, 600], axis=1) - 100).mean() < 4


def test_an_entry_point_gives_it_a_short_name(on_path):
    (package := on_path / "my_rule-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: my_rule\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[fastsurf.estimators]\nlogistic = my_rule:Logistic\n")
    assert "logistic" in methods() and estimator_type("logistic") is estimator_type("my_rule.Logistic")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my_rule:Absent", "cannot be loaded"),
        ("my_rule:torch", "not a subclass"),
        ("absent.module:Rule", "PYTHONPATH"),
        ("fastsurf.estimators:Estimator", "lacks alpha, empty_above, place"),
        ("./my_rule.py:Logistic", "Unknown method"),
    ],
)
def test_what_cannot_be_loaded_is_explained(on_path, name, message):
    with pytest.raises(fastsurf.FastsurfError, match=message):
        estimator_type(name)


def test_a_config_cannot_make_an_unrelated_module_run(on_path):
    (on_path / "unrelated").mkdir()
    for name in ("__init__", "inner"):
        (on_path / f"unrelated/{name}.py").write_text("raise SystemExit('it ran')")
    for method in ("unrelated:Rule", "unrelated.inner:Rule"):
        (on_path / "config.yaml").write_text(f"method: {method}")
        with pytest.raises(fastsurf.FastsurfError, match="imports fastsurf"):
            fastsurf.train("demo", config=on_path / "config.yaml", out=on_path / "run")
