"""A model is its nuisances and its moments. Nothing else may assume that they are PLIV's."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from ivstack.models import MODELS, pliv
from ivstack.models.base import Arm, Nuisance
from tests.support import run, study


def test_a_nuisance_may_train_on_one_arm_or_see_the_instrument(monkeypatch):
    def nuisances(roles):
        return pliv.nuisances(roles) | {
            "in arm": Nuisance("outcome", "y", roles.controls, Arm("z", 1)),
            "with z": Nuisance("treatment", "d", (*roles.controls, "z")),
        }

    monkeypatch.setitem(MODELS, "pliv", SimpleNamespace(**vars(pliv) | {"nuisances": nuisances}))
    frame = study().assign(z=lambda f: 1 * (f.z > 0))
    result = run(frame, fold_column="fold", weights="w", keep_residuals=True)
    errors = {each.column: each.learners[0].mspe for each in result.nuisances}
    for name, target, features, arm in [
        ("y", "y", list("abc"), frame),
        ("in arm", "y", list("abc"), frame[frame.z == 1]),
        ("with z", "d", list("abcz"), frame),
    ]:
        found = result.residuals[f"residual:ols:{name}"]
        for fold in (0, 1):
            train, test = arm[arm.fold != fold], frame[frame.fold == fold]
            model = LinearRegression().fit(train[features], train[target], train.w)
            expected = test[target] - model.predict(test[features])
            np.testing.assert_allclose(found[test.index], expected, atol=1e-10)
        assert errors[name] == pytest.approx(np.average(found[arm.index] ** 2, weights=arm.w))
