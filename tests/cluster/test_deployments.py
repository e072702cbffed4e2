"""Deployments whose sessions are pods, and a sweep's."""

import pytest

from tests.deployments.calling import check_tensorflow, check_triton
from tests.deployments.sweeping import check_sweep
from tests.support.needs import need

pytestmark = pytest.mark.cluster


def test_tritons_clients_get_pytorchs_outputs_also_during_an_update(cluster):
    check_triton(cluster.api)


@pytest.mark.full
def test_tensorflow_servings_client_gets_tensorflows_outputs(cluster):
    has_image = "tensorflow" in cluster.values["images"]["sandboxes"]
    need("TensorFlow's image", has_image, "run scripts/cluster up --image tensorflow")
    check_tensorflow(cluster.api)


@pytest.mark.full
def test_a_sweeps_best_run_is_served(cluster):
    check_sweep(cluster.api)
