"""The execution of one job: read the graph, then run the handler for the job's `mode`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter, time
from typing import Any

from neo4j import Driver, Transaction

from gssl_graph import (
    Columns,
    Comparison,
    Graph,
    Ranking,
    RankingEvaluation,
    Result,
    classify,
    evaluate,
    on_progress,
    rank,
    sample_audit_nodes,
)
from gssl_neo4j import adapter
from gssl_neo4j.database import Database
from gssl_neo4j.jobs import answers, reports, watch
from gssl_neo4j.jobs.configuration import QUERY_MODES, RANK, SAMPLE_MODE, Configuration
from gssl_neo4j.jobs.job import (
    RUN_COUNT_KEYS,
    TIMING_KEYS,
    WRITE_COUNT_KEYS,
    Job,
    extract_settings,
)
from gssl_neo4j.jobs.run_cache import CachedRun, RunCache
from gssl_neo4j.jobs.source_job import inherit_configuration, read_source_job
from gssl_neo4j.jobs.streaming import store_rows
from gssl_neo4j.limits import Limits
from gssl_neo4j.lookup import find_node_by_element_id
from gssl_neo4j.matching import match_result_nodes
from gssl_neo4j.permission import check_no_watch_conflict, check_write_privileges
from gssl_neo4j.selection import Selection
from gssl_neo4j.writing import ResultWriter

_PROGRESS_AFTER_READ = 0.2
_PROGRESS_AFTER_SOLVE = 0.6
_PROGRESS_COMPLETE = 1.0


@dataclass(frozen=True)
class WorkerContext:
    """The state that all jobs of one worker share."""

    driver: Driver
    database: str | None
    limits: Limits
    run_cache: RunCache


def execute_job(job: Job, context: WorkerContext) -> bool:
    """Run `job`, or one check of a watch. Return False if the watch detected no change."""
    execution = _Execution(job, context)
    with execution.graph_source.limits.annotate_errors():
        if execution.configuration.watch:
            return _execute_watch_check(execution)
        _MODE_HANDLERS[execution.configuration.mode](execution)
    job.finish_run(execution.final_properties)
    return True


class _Execution:
    """The state of one execution, and the steps that several modes share."""

    def __init__(self, job: Job, context: WorkerContext) -> None:
        job.check_protocol_version()
        self.job = job
        self._run_cache = context.run_cache
        mode = job.properties.get("mode", "write")
        settings = extract_settings(job.properties)
        self.has_source_job = "fromJob" in settings and mode in QUERY_MODES
        if self.has_source_job:
            database = Database(context.driver, context.database)
            source_job = read_source_job(database, settings["fromJob"])
            self.configuration = inherit_configuration(source_job, mode, settings)
        else:
            source_job = job.properties
            self.configuration = Configuration(mode, settings)
        self._previous_run_id: str = source_job.get("runId", source_job["jobId"])
        self._run_id = self._previous_run_id if self.has_source_job else job.token
        source_limits = context.limits.apply_caller_privileges(source_job)
        self._limits = source_limits.apply_caller_privileges(job.properties)
        # A run for a caller with fewer privileges must not replace the source job's cached run.
        self._is_cacheable = self._limits == source_limits
        self.graph_source = self.configuration.create_graph(
            context.driver, context.database, self._limits
        )
        self.final_properties: dict[str, Any] = {
            "runs": job.properties.get("runs", 0) + 1,
            **dict.fromkeys(TIMING_KEYS, 0),
        }
        """The properties to set on the job node when the run finishes."""
        self._start_timestamp = time()
        job.record_progress("reading", 0.0)
        if self.configuration.mode == "write":
            check_no_watch_conflict(
                self.create_selection(), self.configuration.prefix, job.element_id
            )

    @cached_property
    def graph(self) -> Graph:
        with self.measure_time("preProcessingMillis"):
            return adapter.read(self.graph_source, self.configuration.settings.request)

    def get_previous_run(self) -> CachedRun | None:
        """Return the cached run of `fromJob`, or else of this job; None on a cache miss."""
        run_settings = self.configuration.run_settings
        return self._run_cache.get_run(self._previous_run_id, run_settings, self._limits)

    def cache_run(self, run: CachedRun) -> None:
        if self._is_cacheable:
            self._run_cache.put_run(self._run_id, run, replaced_id=self._previous_run_id)

    def create_selection(self) -> Selection:
        """Return a new `Selection`, because the database may have changed during a long solve."""
        return Selection(self.graph_source, self.configuration.settings.class_relation)

    @contextmanager
    def measure_time(self, timing_key: str) -> Iterator[None]:
        start_time = perf_counter()
        yield
        self.final_properties[timing_key] += round(1000 * (perf_counter() - start_time))

    @contextmanager
    def track_computation(self, start_progress: float, end_progress: float) -> Iterator[None]:
        """Time the block, and map its progress to the range `start_progress` to `end_progress`."""

        def forward_progress(stage: str, fraction: float) -> None:
            if stage != "reading":  # The job has already read the graph.
                progress = start_progress + (end_progress - start_progress) * fraction
                self.job.record_progress(stage, progress)

        with self.measure_time("computeMillis"), on_progress(forward_progress):
            yield

    def store_report(self, values: dict[str, Any], **maps: dict[str, Any]) -> None:
        """Store `values`, `maps` and the effective configuration on the job node."""
        maps["configuration"] = self.configuration.get_effective_values()
        self.job.update_properties(values | self.job.build_map_updates(**maps))

    def fit_run(self) -> tuple[CachedRun, Columns]:
        """Classify or rank, store the run's summary on the job node, and cache the run."""
        configuration, graph = self.configuration, self.graph
        settings, write_options = configuration.settings, configuration.write_options
        self.job.record_progress("solving", _PROGRESS_AFTER_READ)
        self.job.update_properties(
            {"status": "RUNNING", "fingerprint": None, **dict.fromkeys(WRITE_COUNT_KEYS, 0)}
        )
        if configuration.mode == "write":
            prefix, top_k = configuration.prefix, write_options.get("top_k")
            check_write_privileges(
                self.create_selection(), settings, prefix, top_k, configuration.is_ranking
            )
        with self.track_computation(_PROGRESS_AFTER_READ, _PROGRESS_AFTER_SOLVE):
            result = self._compute_result(graph)
            columns = result.columns(**write_options)  # Also validates `write_options`.
        self.store_run_summary(result)
        run = CachedRun(result, configuration.run_settings, self._limits, self._start_timestamp)
        self.cache_run(run)
        return run, columns

    def _compute_result(self, graph: Graph) -> Result | Ranking:
        settings = self.configuration.settings
        if self.configuration.is_ranking:
            return rank(graph, settings)
        if not self.configuration.watch:
            return classify(graph, settings)
        previous_run = self.get_previous_run() if self.job.is_initialized_watch else None
        if previous_run and isinstance(previous_run.result, Result):
            return watch.update_result(previous_run.result, graph)
        return classify(graph, watch.tighten_tolerance(settings))

    def store_run_summary(self, result: Result | Ranking) -> None:
        accept_options, problem = self.configuration.accept_options, result.problem
        values = dict.fromkeys([*RUN_COUNT_KEYS, "errorBound"])
        values |= _summarize_input(problem.graph, problem.leaks)
        values |= {"knownCount": len(result.known), "runId": self._run_id}
        learned, accepted = {}, {}
        if isinstance(result, Result):
            values |= {
                "classCount": len(result.classes),
                "unreachedCount": len(result.unreached),
                "errorBound": result.info.error_bound,
            }
            learned = reports.encode_learned(result.info.learned)
            if problem.settings.audit_property is not None:
                values["auditCount"] = len(result.audit_nodes)
            if "precision" in accept_options:
                accepted = reports.encode_accepted(result.accept(**accept_options))
        self.store_report(values, learned=learned, accepted=accepted)

    def write_columns(self, columns: Columns, write_tolerance: float | None = None) -> None:
        self.job.record_progress("writing", _PROGRESS_AFTER_SOLVE)
        columns = replace(columns, overwrite=self.configuration.overwrite)
        processed_row_count = 0

        def record_batch(transaction: Transaction, batch_result: list[Any]) -> None:
            nonlocal processed_row_count
            matched_rows, node_count, property_count = batch_result
            self.job.count_batch(transaction, node_count, property_count)
            processed_row_count += len(matched_rows)
            fraction = min(1.0, processed_row_count / max(1, len(matches.rows)))
            progress_range = _PROGRESS_COMPLETE - _PROGRESS_AFTER_SOLVE
            self.job.record_progress("writing", _PROGRESS_AFTER_SOLVE + progress_range * fraction)

        with self.measure_time("writeMillis"):
            selection = self.create_selection()
            matches = match_result_nodes(selection, columns)
            totals = ResultWriter(selection, columns, write_tolerance).write_nodes(
                matches, record_batch
            )
        counts = totals.written_node_count, totals.written_property_count, totals.skipped_node_count
        self.final_properties.update(zip(WRITE_COUNT_KEYS, counts, strict=True))


def _summarize_input(graph: Graph, leaks: Iterable[str]) -> dict[str, Any]:
    """Return the job properties for the size of `graph` and the inputs excluded as `leaks`."""
    return {
        "nodeCount": len(graph.nodes),
        "relationshipCount": graph.edge_count,
        "leaks": list(leaks),
    }


def _execute_write(execution: _Execution) -> None:
    _, columns = execution.fit_run()
    execution.write_columns(columns)


def _execute_watch_check(execution: _Execution) -> bool:
    """Update and write the result if the fingerprint has changed, and return whether it has."""
    job, configuration = execution.job, execution.configuration
    final_properties = execution.final_properties
    selection = execution.create_selection()
    input_digest = watch.compute_input_digest(execution.graph, configuration)
    check_interval = watch.compute_check_interval(final_properties["preProcessingMillis"] / 1000)
    fingerprint = watch.compute_fingerprint(selection, input_digest, configuration)
    if job.properties.get("fingerprint") == fingerprint:
        job.finish_run({}, check_interval)
        return False
    run, columns = execution.fit_run()
    write_tolerance = watch.compute_write_tolerance(run.result, configuration.settings.tol)
    execution.write_columns(columns, write_tolerance)
    if not final_properties["nodesSkipped"]:
        fingerprint = watch.compute_fingerprint(selection, input_digest, configuration)
        final_properties["fingerprint"] = fingerprint
    job.finish_run(final_properties, check_interval)
    return True


def _execute_stream(execution: _Execution) -> None:
    run, columns = execution.fit_run()
    execution.job.record_progress("writing", _PROGRESS_AFTER_SOLVE)
    with execution.measure_time("writeMillis"):
        selection = execution.create_selection()
        store_rows(execution.job, selection, run.result, columns.without_provenance())


def _execute_evaluation(execution: _Execution) -> None:
    graph, configuration = execution.graph, execution.configuration
    options = dict(configuration.evaluate_options)
    if configuration.is_ranking:
        options["method"] = RANK
    with execution.track_computation(_PROGRESS_AFTER_READ, _PROGRESS_COMPLETE):
        report: object = evaluate(graph, configuration.settings, **options)
    if isinstance(report, RankingEvaluation):
        leaks = report.leaks
        metrics = {RANK: reports.encode_ranking_evaluation(report)}
    else:
        assert isinstance(report, Comparison)  # In mode evaluate, `method` is always a list.
        leaks = next(iter(report.values())).leaks
        metrics = {
            method_name: reports.encode_evaluation(evaluation)
            for method_name, evaluation in report.items()
        }
    execution.store_report(_summarize_input(graph, leaks), evaluation=metrics)


def _execute_inspection(execution: _Execution) -> None:
    """Handle the `QUERY_MODES`."""
    configuration = execution.configuration
    run = execution.get_previous_run() if execution.has_source_job else None
    execution.final_properties["recomputed"] = execution.has_source_job and run is None
    graph = run.result.problem.graph if run else execution.graph
    # Looking up a few nodes needs no scan for class nodes, so the class relation is omitted.
    selection = Selection(execution.graph_source)
    if configuration.mode == "explain":  # Rejects an invalid `nodeId` before the expensive solve.
        node = find_node_by_element_id(selection, graph, configuration.node_id)
    if run:
        execution.store_run_summary(run.result)
    else:
        run, _ = execution.fit_run()
    result = run.result
    with execution.track_computation(_PROGRESS_AFTER_SOLVE, _PROGRESS_COMPLETE):
        if configuration.mode == "explain":
            include_influences = configuration.influences
            if include_influences is None:
                # The explanations of PGP and Rendezvous consist of influences only.
                is_exact_method = isinstance(result, Result) and not result.model
                include_influences = is_exact_method or not execution.has_source_job
            maps = answers.encode_explanation(selection, result, node, include_influences)
        else:
            assert isinstance(result, Result)
            if configuration.mode == "suggest":
                nodes = run.suggest_nodes(configuration.count)
                maps = answers.encode_suggestions(selection, result, nodes)
            elif configuration.mode == SAMPLE_MODE:
                nodes = sample_audit_nodes(result, **configuration.sample_options)
                maps = answers.encode_audit_nodes(selection, result, nodes)
            else:
                maps = answers.encode_suspects(selection, result)
    execution.cache_run(run)
    execution.final_properties |= execution.job.build_map_updates(**maps)
    execution.final_properties["runAgeSeconds"] = round(run.age_seconds, 1)


_MODE_HANDLERS: dict[str, Callable[[_Execution], object]] = {
    "write": _execute_write,
    "stream": _execute_stream,
    "stats": _Execution.fit_run,
    "evaluate": _execute_evaluation,
    **dict.fromkeys(QUERY_MODES, _execute_inspection),
}
