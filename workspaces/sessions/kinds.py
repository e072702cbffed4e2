"""The kinds of session, and how each is treated. Code asks a session's `rules`, not which kind it is."""

from dataclasses import dataclass

from django.db import models

JUPYTER, SERVER = "jupyter", "server"


class Kind(models.TextChoices):
    NOTEBOOK = "notebook"  # Jupyter, on the machine type that was asked for
    FILES = "files"  # Jupyter without IPUs, to reach the files
    JOB = "job"  # one run of a job's worker
    DEPLOYMENT = "deployment"  # one start of a deployment's server


@dataclass(frozen=True)
class Rules:
    waits_for_a_turn: bool  # or else it starts at once, or not at all
    must_be_claimed: bool  # a turn that nobody takes up goes to the next person
    counts_toward_quotas: bool  # or else only toward the few that a person may have open
    books_cores: bool
    may_be_shortened: bool  # to fit before a window, or when its slow set-up would delay somebody
    installs_packages: bool
    can_idle: bool  # so it is stopped when nobody uses it
    is_sampled: bool  # for the plots on a workspace's page
    is_leased: bool  # so it is extended for as long as that delays nobody
    endpoint: str  # the name of the server that the gateway reaches, if there is one

    @property
    def serves_jupyter(self) -> bool:
        return self.endpoint == JUPYTER


RULES = {
    Kind.NOTEBOOK: Rules(
        waits_for_a_turn=True,
        must_be_claimed=True,
        counts_toward_quotas=True,
        books_cores=True,
        may_be_shortened=True,
        installs_packages=True,
        can_idle=True,
        is_sampled=True,
        is_leased=False,
        endpoint=JUPYTER,
    ),
    Kind.FILES: Rules(
        waits_for_a_turn=False,
        must_be_claimed=True,
        counts_toward_quotas=False,  # so that somebody over their disk quota can still delete files
        books_cores=False,  # so that CPU machines do not keep people from their files
        may_be_shortened=True,
        installs_packages=False,
        can_idle=True,
        is_sampled=True,
        is_leased=False,
        endpoint=JUPYTER,
    ),
    Kind.JOB: Rules(
        waits_for_a_turn=True,
        must_be_claimed=False,
        counts_toward_quotas=True,
        books_cores=True,
        may_be_shortened=False,  # it cannot do its work in less time
        installs_packages=True,
        can_idle=False,
        is_sampled=False,
        is_leased=False,
        endpoint="",
    ),
    Kind.DEPLOYMENT: Rules(
        waits_for_a_turn=True,
        must_be_claimed=False,
        counts_toward_quotas=True,
        books_cores=True,
        may_be_shortened=True,
        installs_packages=True,
        can_idle=False,  # only the gateways know whether it is, so the control plane decides
        is_sampled=False,
        is_leased=True,
        endpoint=SERVER,
    ),
}
