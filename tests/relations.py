"""Tables with known groups, after the examples of Hengl et al. (2007)."""

import numpy as np
import pandas as pd

# Each case: its number of columns, its relations as formulas of the columns p[1], p[2], ..., and
# its groups.
CASES = {
    "square and sine": (4, {1: lambda p: p[2] ** 2 + np.sin(p[3])}, [{1, 2, 3}]),
    "sum, quotient and constant": (
        7,
        {1: lambda p: 10 - p[2], 3: lambda p: 5 / (p[4] * p[5]), 7: None},
        [{1, 2}, {3, 4, 5}],
    ),
    "three groups": (
        10,
        {
            1: lambda p: p[2] + 0.2 * p[3] * p[4],
            6: lambda p: p[7],
            8: lambda p: 5 * np.sin(p[9]) + p[10],
        },
        [{1, 2, 3, 4}, {6, 7}, {8, 9, 10}],
    ),
    "weak members": (
        6,
        {
            1: lambda p: np.log(p[2]) + 0.1 * p[3],
            4: lambda p: 1 - np.exp(-p[5]) - 0.1 * p[6] + 100,
        },
        [{1, 2, 3}, {4, 5, 6}],
    ),
    "product and long sum": (
        9,
        {1: lambda p: p[2] * p[3] * p[4], 5: lambda p: (3 * p[6] + 3 * p[7] + p[8] + p[9]) / 8},
        [{1, 2, 3, 4}, {5, 6, 7, 8, 9}],
    ),
    "all free": (10, {}, []),
}


def known_table(case, seed, rows=200, extra=0):
    """Return the table of `case`, with `extra` free columns, and its groups."""
    count, relations, groups = CASES[case]
    rng = np.random.default_rng([seed, 2007])
    p = {i: rng.uniform(0, 5, rows) for i in range(1, count + extra + 1)}
    for i, relation in relations.items():
        p[i] = relation(p) + rng.normal(0, 0.01, rows) if relation else np.full(rows, 0.1)
    table = pd.DataFrame({f"p{i}": column for i, column in p.items()})
    return table, [frozenset(f"p{i}" for i in group) for group in groups]
