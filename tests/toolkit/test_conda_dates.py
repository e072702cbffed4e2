from datetime import UTC, datetime

import pytest
from packaging.version import Version

from podbay_toolkit.setup.conda_dates import version_of
from podbay_toolkit.setup.conda_solver import Build


def new_year(year):
    return datetime(year, 1, 1, tzinfo=UTC)


BUILDS = [
    Build("alpha", version, tag, int(new_year(year).timestamp()), needs_python=True)
    for version, tag, year in [
        ("1.9", "py36h1_0", 2018),
        ("1.10", "py37h1_0", 2019),
        ("1.10", "nompi_py39h1_1", 2021),
        ("2.0", "py310h1_0", 2022),
        ("no.version", "py39h1_0", 2022),
        ("3.0", "pyhd8ed1ab_0", 2024),
    ]
]


@pytest.mark.parametrize(
    ("year", "python", "expected"),
    [
        pytest.param(2020, "3.9", "1.10", id="built for this Python only later"),
        pytest.param(2017, "3.9", "1.10", id="not yet released"),
        pytest.param(2023, "3.10", "2.0", id="the newest of the day"),
        pytest.param(2023, "3.9", "3.0", id="never built for this Python"),
    ],
)
def test_a_packages_version_is_that_of_the_day_or_the_next_for_the_python(year, python, expected):
    assert version_of(new_year(year), BUILDS, Version(python)) == Version(expected)
