import pytest


@pytest.mark.parametrize("command", ["check", "evolve", "fit", "gram", "predict", "score"])
def test_a_missing_argument_is_named(run, command):
    """Some releases of typer pass None for it under a newer click."""
    assert "Missing argument" in run(command, code=2).err
