import pytest

from kdsl.search.methods import configured


@pytest.mark.parametrize("method", ["gp", "infoboost"])
def test_gates_bring_a_tighter_limit_on_size_unless_one_is_given(method):
    settings = {}, {"gate_mutation": 0.2}, {"gate_mutation": 0.2, "max_size": 200}
    assert [configured(method, each).max_size for each in settings] == [200, 25, 200]
