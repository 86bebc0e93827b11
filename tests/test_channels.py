"""How a net rate law becomes one-way channels."""

import pytest

import thermokin as tk
from thermokin.model.channels import channels
from thermokin.model.expressions import evaluate

STATE = {"A": 5, "B": 3, "I": 1, "a": 2, "b": 7, "n": 10}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A <-> B ; rate = a*A - b*B", [10, 21]),
        ("A -> B ; rate = a*A - b*B", [10, 21]),
        ("A <-> B ; rate = a*A*(1 - B/(A*n))", [10, 0.6]),
        ("A <-> B ; rate = (1 - I/(1 + I))*(a*A - b*B)\nI ->; rate = I", [5, 10.5, 1]),
        ("A <-> B ; rate = (b - a)*(A - B)", [25, 15]),
        ("A <-> B ; rate = A/(A + a)*(b*A - B)", [25, 15 / 7]),
        ("A -> B ; rate = a*A - A*B/n", [8.5]),
        ("A <-> B ; rate = v\nv := a*A - b*B", [10, 21]),
        ("$A <-> B ; rate = a*A - b*B\nA := n - B", [10, 21]),
        ("2 A <-> B ; rate = a*A*(A - 1)/2 - b*B", [20, 21]),
        ("2 A <-> B ; rate = a*A*(A - 1)/2", [20]),
        ("<-> B ; rate = n - a*B", [10, 6]),
        ("-> B ; rate = (n - 2*B)*(n - 1 - 2*B)", [12]),
        ("A -> B ; rate = a*A*(1 - B/n)", [7]),
        ("A <-> B ; rate = a*A/(n + A)", [2 / 3]),
    ],
)
def test_directions_of_a_law(text, expected):
    rates = [evaluate(channel.rate, STATE) for channel in channels(tk.parse_reactions(text))]
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("law", ["ln(A/B)", "tanh(A - B)", "(A - B)^3", "A*(1 - B/n)"])
def test_a_law_that_cannot_be_split_still_has_two_directions(law):
    forward, reverse = channels(tk.parse_reactions(f"A <-> B ; rate = {law}"))
    assert (forward.rate, reverse.rate) == (None, None)
    assert reverse.change == {"A": 1, "B": -1}
