package gssl;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.TerminationGuard;

/** One call of a procedure that modifies jobs. Its transaction must have no uncommitted changes. */
final class ProcedureCall {
  private static final long POLL_INTERVAL_NANOS = 10_000_000;

  private final TerminationGuard guard;
  private final Transaction callerTransaction;
  private final JobRepository jobs;
  private final RowReader rowReader;

  ProcedureCall(
      GraphDatabaseService database, Transaction callerTransaction, TerminationGuard guard) {
    CallerTransaction.requireNoChangesOrLocks(callerTransaction);
    this.guard = guard;
    this.callerTransaction = callerTransaction;
    this.jobs = new JobRepository(database);
    this.rowReader = new RowReader(database, callerTransaction);
  }

  Stream<Summary> runSummaryJob(String mode, String method, Map<String, Object> config) {
    return Stream.of(new Summary(runJob(mode, method, config)));
  }

  Stream<Prediction> streamPredictions(String method, Map<String, Object> config) {
    if (method == null && config != null && "rank".equals(config.get("method"))) {
      throw new GsslException(
          "method must be a classifier for gssl.classify.stream; got 'rank', whose rows have "
              + "other columns. Call gssl.rank.stream.");
    }
    return rowReader.readPredictions(runJob("stream", method, config).getRowsToken());
  }

  Stream<RankedNode> streamRanking(Map<String, Object> config) {
    return rowReader.readRanking(runJob("stream", "rank", config).getRowsToken());
  }

  Stream<Evaluation> evaluateMethods(Map<String, Object> config) {
    Job job = runJob("evaluate", null, config);
    List<?> methods = (List<?>) job.getConfiguration().get("method");
    return methods.stream().map(method -> new Evaluation(job, (String) method));
  }

  /** Runs a job whose `mode` queries a run, such as explain or suggest. */
  AnswerReader runInspectionJob(String mode, Map<String, Object> config) {
    return new AnswerReader(runJob(mode, null, config), callerTransaction);
  }

  AnswerReader explainNode(Node node, Map<String, Object> config) {
    if (node == null) {
      throw new GsslException("node must be the node to explain; got null.");
    }
    Map<String, Object> settings = new HashMap<>(config == null ? Map.of() : config);
    if (settings.put("nodeId", node.getElementId()) != null) {
      throw new GsslException(
          "configuration must not contain nodeId, because the first argument is the node to "
              + "explain; got nodeId: '%s'.".formatted(config.get("nodeId")));
    }
    return runInspectionJob("explain", settings);
  }

  /** `method` is the method that the procedure's name fixes, or null. */
  Job submitJob(String mode, String method, Map<String, Object> config) {
    Map<String, Object> settings = new HashMap<>(config == null ? Map.of() : config);
    if (method != null && !method.equals(settings.computeIfAbsent("method", key -> method))) {
      throw new GsslException(
          "method must be '%1$s' for gssl.%1$s; got '%2$s'. Omit method, or call gssl.classify."
              .formatted(method, settings.get("method")));
    }
    return jobs.submitJob(mode, settings, Privileges.computeLimits(callerTransaction));
  }

  Job cancelJob(String jobId) {
    return jobs.cancelJob(jobId);
  }

  private Job runJob(String mode, String method, Map<String, Object> config) {
    Job job = awaitCompletion(submitJob(mode, method, config));
    return switch (job.getStatus()) {
      case "DONE", "WATCHING" -> job;
      case "CANCELLED" -> throw createError(job, "the job was cancelled. " + job.getError());
      default -> throw createError(job, job.getError());
    };
  }

  private static GsslException createError(Job job, String cause) {
    if (!job.repeated()) {
      return new GsslException(cause);
    }
    return new GsslException(
        "this call repeats jobId '%s', which ended at %s. Use a new jobId to run again. Cause: %s"
            .formatted(job.getProperty("jobId"), job.getProperty("finishedAt"), cause));
  }

  private Job awaitCompletion(Job submittedJob) {
    try {
      for (Job job = jobs.reloadJob(submittedJob); ; job = jobs.reloadJob(job)) {
        guard.check();
        if (!job.isPending()) {
          return job;
        }
        if (!job.isLeased() && !jobs.hasLiveWorker()) {
          break;
        }
        LockSupport.parkNanos(POLL_INTERVAL_NANOS);
      }
    } catch (RuntimeException error) {
      try {
        abortJob(submittedJob);
      } catch (RuntimeException abortError) {
        error.addSuppressed(abortError);
      }
      throw error;
    }
    Job cancelledJob = abortJob(submittedJob);
    String cause = "the worker stopped, so the job was cancelled. " + cancelledJob.getError();
    throw new GsslException(cause.strip() + " " + JobRepository.START_WORKER_HINT);
  }

  /** Cancels `job` and deletes its streamed rows, because the call ends without reading them. */
  private Job abortJob(Job job) {
    Job cancelledJob = jobs.cancelJob(job);
    rowReader.deleteBatches(cancelledJob.getRowsToken());
    return cancelledJob;
  }
}
