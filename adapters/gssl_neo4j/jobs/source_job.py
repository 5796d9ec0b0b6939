"""Lookup and validation of the job that `fromJob` refers to."""

from collections.abc import Mapping
from typing import Any

from gssl_graph import InputError
from gssl_neo4j.database import Database
from gssl_neo4j.jobs.configuration import Configuration, select_run_settings
from gssl_neo4j.jobs.job import extract_settings
from gssl_neo4j.temporal import build_portable_properties

_NEWEST_JOB_QUERY = (
    "MATCH (j:GsslJob {jobId: $job_id}) WITH j ORDER BY j.createdAt DESC "
    f"RETURN collect({build_portable_properties('j')})[0]"
)


def read_source_job(database: Database, job_id: object) -> dict[str, Any]:
    """Return the properties of the newest job with `job_id`, which must have completed a run."""
    (job,) = database.run_read_query(_NEWEST_JOB_QUERY, job_id=job_id)
    if job is None:
        raise InputError(
            f"fromJob must be the jobId of an existing job; got {job_id!r}. See gssl.jobs()."
        )
    if "fromJob" in job:
        raise InputError(
            f"fromJob must refer to a job that fitted a run; got {job_id!r}, which reuses the run "
            f"of another job. Pass fromJob: {job['fromJob']!r}."
        )
    if job.get("mode") == "evaluate":
        raise InputError(
            f"fromJob must refer to a job that classified or ranked; got {job_id!r}, whose mode is "
            "evaluate."
        )
    status = job.get("status", "QUEUED")
    if status != "DONE" and "nextCheckAt" not in job:
        raise InputError(
            f"fromJob must refer to a job that is DONE or WATCHING; got {job_id!r}, which is "
            f"{status}."
        )
    return dict(job)


def inherit_configuration(
    source_job: Mapping[str, Any], mode: str, settings: Mapping[str, Any]
) -> Configuration:
    """Combine the run settings of `source_job` with the mode's own arguments in `settings`."""
    source_settings = select_run_settings(source_job.get("mode"), extract_settings(source_job))
    for key, value in select_run_settings(mode, settings).items():
        source_value = source_settings.get(key, source_job.get(f"configuration.{key}"))
        if value != source_value:
            raise InputError(
                f"{key} cannot be set to {value!r}, because fromJob uses the settings of job "
                f"{source_job['jobId']!r}. Omit either {key} or fromJob."
            )
    return Configuration(mode, settings, source_settings)
