"""What a person can choose from."""

from functools import cached_property

from django.db import models

from workspaces.fleet.models import Host, Usable
from workspaces.scheduling import Needs


class MachineType(models.Model):
    name = models.CharField(primary_key=True, max_length=40)
    ipus = models.PositiveSmallIntegerField()
    cores = models.FloatField()
    memory_bytes = models.PositiveBigIntegerField()
    time_limit_seconds = models.PositiveIntegerField()
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["ipus", "cores", "name"]
        constraints = [
            models.CheckConstraint(
                name="machine_type_is_a_partition", condition=models.Q(ipus__in=[0, 1, 2, 4, 8, 16, 32, 64])
            )
        ]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def _usable(self) -> Usable:
        return Host.objects.most_usable()

    @property
    def usable_cores(self) -> float:
        """Its cores, or the largest machine's if that has fewer."""
        return self._usable.of_cores(self.cores)

    @property
    def usable_memory_bytes(self) -> int:
        return self._usable.of_memory(self.memory_bytes)

    def needs(self, storage_pool: str = "") -> Needs:
        return Needs(self.ipus, self.cores, self.memory_bytes, storage_pool)


class ImageQuerySet(models.QuerySet["Image"]):
    def listed(self) -> "ImageQuerySet":
        return self.filter(custom=False)

    def offered(self) -> "ImageQuerySet":
        return self.listed().filter(enabled=True)


class Image(models.Model):
    name = models.CharField(primary_key=True, max_length=255)
    description = models.CharField(max_length=200)
    enabled = models.BooleanField(default=True)
    custom = models.BooleanField(default=False)  # somebody named it, from a registry; it is not listed

    objects = ImageQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class GalleryEntry(models.Model):
    """A repository that the operator offers beside the templates."""

    slug = models.CharField(primary_key=True, max_length=100)
    title = models.CharField(max_length=100)
    summary = models.CharField(max_length=300)
    repository = models.CharField(max_length=1100)
    ref = models.CharField(max_length=250)
    image = models.CharField(max_length=255)
    machine_type = models.CharField(max_length=40)

    class Meta:
        ordering = ["title", "slug"]

    def __str__(self) -> str:
        return self.slug
