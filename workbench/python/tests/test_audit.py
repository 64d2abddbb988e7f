"""An audit from Python."""

import laas
import pandas as pd
import pytest

POOL = "datasets/payment-audit/traffic.csv"


def test_a_table_is_audited_to_a_pass_through_the_workbooks():
    step = laas.audit.start("march", pd.read_csv(POOL), ct=2, seed=1, hide=[], verifier="judge")
    assert not step
    while not step["done"]:
        path = step["sheet"].replace(".csv", ".xlsx")
        sheet = pd.read_excel(path)
        assert "score" not in sheet
        sheet["ground_truth"] = (sheet.paid == sheet.invoiced).map(
            {True: "correct", False: "wrong"}
        )
        sheet.to_excel(path, index=False)
        step = laas.audit.add("march", path)
    assert step
    assert laas.audit.show("march")["labels"] == step["labels"]
    assert "<svg" in step.html()


def test_a_bad_keyword_is_named():
    with pytest.raises(laas.InputError, match="`labellers`"):
        laas.audit.start("march", POOL, ct=2, labellers=0)
