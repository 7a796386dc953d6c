from udabench_example import Example

import udabench


def test_the_method_meets_the_contract():
    verdicts = {finding.verdict for finding in udabench.check_method(Example)}
    assert "failed" not in verdicts
