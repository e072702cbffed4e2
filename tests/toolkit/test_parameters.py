import pytest

from podbay_toolkit.parameters import problem_with


def cells(*sources):
    """A source that starts with # TAG is of a cell with that tag."""
    return [
        {
            "cell_type": "code",
            "source": source,
            "metadata": {"tags": source.split()[1:2] if source[0] == "#" else []},
        }
        for source in sources
    ]


@pytest.mark.parametrize(
    "sources",
    [
        ["# parameters\nrounds = 3", "train(rounds)"],
        ["# parameters\nrounds: int = 3  # how many\nprint(rounds)", "%run -i train.py"],
        ["# parameters\nrate, rounds = 0.1, 3", "rounds = int(rounds)", "rounds = 0"],
        ["# parameters\nrounds = 3", "if quick:\n    rounds = 1"],
        ["# parameters\nrounds = 3", "def f():\n    rounds = 1", "f(rounds)"],
        ["# parameters\nrounds = 3", "# injected-parameters\nrounds = 5", "train(rounds)"],
        ["# parameters\nrate = 1", "def train():\n    return range(rounds)"],
        ["print(rounds)"],
        ["def train(rounds=rounds): pass"],
        ["!python train.py --rounds $rounds"],
        ["%%time\nfor _ in range(rounds):\n    files = !ls"],
    ],
)
def test_a_parameter_that_will_be_used_is_accepted(sources):
    assert problem_with(["rounds"], cells(*sources)) is None


@pytest.mark.parametrize(
    ("sources", "problem"),
    [
        (
            ["import os", "rounds = 3\nprint(rounds)"],
            "Cell 2 sets rounds, so your value would not be used. Set it in",
        ),
        (["%pip install x\nif True:\n    rounds = 3"], "Cell 1 sets rounds"),
        (["def train(): return rounds", "rounds = 3"], "Cell 2 sets rounds"),
        (["train?\nrounds = 3"], "Cell 1 sets rounds"),
        (["# parameters\nrounds = 3", "rounds = 5\ntrain(rounds)"], "Set it only in the cell"),
        (["# parameters\nrounds = 3\nsteps = rounds * 9"], "works out steps from the default of rounds"),
        (["# parameters\nround = 3"], "no parameter rounds. Did you mean round?"),
        (["# parameters\nb = 1\na = 2", "print('rounds')  # rounds"], "no parameter rounds. It has: a, b."),
        (["rounds = 3", "# parameters\nx = 1"], "no parameter rounds"),
        (
            ["def train(rounds): return rounds", "[rounds for rounds in range(3)]"],
            "tagged parameters (in Lab",
        ),
    ],
)
def test_one_that_would_have_no_effect_is_refused_with_the_remedy(sources, problem):
    assert problem in problem_with(["rounds"], cells(*sources))


def test_a_derived_default_may_be_given_too():
    assert not problem_with(["rounds", "steps"], cells("# parameters\nrounds = 3\nsteps = rounds * 9"))
