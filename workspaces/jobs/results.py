"""Storing what a job's workers have measured, and what they began with."""

from django.db import transaction

from workspaces.models import Curve, Job, Worker
from workspaces.protocol import Results, SessionReport


def store(seen: SessionReport, results: Results) -> None:
    """Replace the metrics of the worker whose present run this is. It needs no lock but the worker's row."""
    metrics, provenance = results.metrics, results.provenance
    with transaction.atomic():
        worker = Worker.objects.select_for_update(no_key=True).filter(session=seen.id).first()
        if worker is None:
            return
        Worker.objects.filter(pk=worker.pk).update(metrics=metrics.last, bad_metric_lines=metrics.bad_lines)
        worker.curves.all().delete()
        Curve.objects.bulk_create(
            Curve(worker=worker, name=name, points=points) for name, points in metrics.curves.items()
        )
    if provenance.packages or provenance.commit:
        unrecorded = Job.objects.filter(pk=worker.job_id, image_version="", commit="")
        unrecorded.update(image_version=seen.image_version, **provenance.model_dump())
