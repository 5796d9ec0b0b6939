package gssl;

import java.time.ZonedDateTime;
import java.util.Comparator;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Label;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.NotFoundException;
import org.neo4j.graphdb.Transaction;

/** Accesses job nodes. Each change commits separately, so a worker can read it immediately. */
final class JobRepository {
  static final String START_WORKER_HINT = "Start a worker with: gssl neo4j worker";

  private static final long PROTOCOL_VERSION = 1;
  private static final long TRANSACTION_TIMEOUT_SECONDS = 30;
  private static final Set<String> MODES_RETURNING_NODES =
      Set.of("stream", "explain", "suggest", "suspects", "sampleAuditNodes");
  private static final Label JOB_LABEL = Label.label("GsslJob");
  private static final Label WORKER_LABEL = Label.label("GsslWorker");

  private final GraphDatabaseService database;

  JobRepository(GraphDatabaseService database) {
    this.database = database;
  }

  /** Returns the job with `jobId`, or all jobs, newest first, if `jobId` is null or empty. */
  static Stream<Job> listJobs(Transaction transaction, String jobId) {
    Stream<Node> nodes =
        jobId == null || jobId.isEmpty()
            ? transaction.findNodes(JOB_LABEL).stream()
            : Stream.of(getJobNode(transaction, jobId));
    return nodes
        .map(Job::new)
        .sorted(Comparator.comparingDouble(Job::getCreationEpochSeconds).reversed());
  }

  /** Queues a job. Drivers retry calls, so an existing jobId returns the existing job instead. */
  Job submitJob(String mode, Map<String, Object> config, Map<String, String[]> limits) {
    Object idValue = Objects.requireNonNullElse(config.get("jobId"), UUID.randomUUID().toString());
    if (!(idValue instanceof String jobId) || jobId.isEmpty()) {
      throw new GsslException("jobId must be a non-empty string; got '" + idValue + "'.");
    }
    Map<String, Object> properties = PropertyCodec.encodeConfiguration(config);
    String request = mode + " " + new TreeMap<>(PropertyCodec.decodeArrays(properties));
    // State properties overwrite settings of the same name; the worker rejects those by givenKeys.
    properties.put(
        "givenKeys",
        config.keySet().stream().filter(key -> config.get(key) != null).toArray(String[]::new));
    properties.replace("cancel", false);
    properties.putAll(limits);
    properties.put("jobId", jobId);
    properties.put("mode", mode);
    properties.put("request", request);
    properties.put("status", "QUEUED");
    properties.put("protocolVersion", PROTOCOL_VERSION);
    properties.put("createdAt", ZonedDateTime.now());
    synchronized (JobRepository.class) { // `jobId` has no uniqueness constraint.
      return runTransaction(
          transaction ->
              findJobNode(transaction, jobId)
                  .flatMap(existingNode -> resolveDuplicate(existingNode, mode, request))
                  .orElseGet(() -> createJob(transaction, properties)));
    }
  }

  Job reloadJob(Job job) {
    return runTransaction(
        transaction -> {
          Node node = transaction.getNodeByElementId(job.elementId());
          Job snapshot = new Job(node, job.repeated());
          if (snapshot.isPending()) {
            return snapshot;
          }
          // Without the lock, a read during a commit could return the new status with old counts.
          transaction.acquireReadLock(node);
          return new Job(node, job.repeated());
        });
  }

  Job cancelJob(String jobId) {
    Job job = runTransaction(transaction -> new Job(getJobNode(transaction, jobId)));
    return cancelJob(job);
  }

  Job cancelJob(Job job) {
    return runTransaction(
        transaction -> {
          Node node = transaction.getNodeByElementId(job.elementId());
          transaction.acquireWriteLock(node);
          Job snapshot = new Job(node);
          if (snapshot.isPending() || snapshot.getStatus().equals("WATCHING")) {
            node.setProperty("cancel", true);
            if (!snapshot.isLeased()) { // Otherwise the lease holder sets the final status.
              setCancelledStatus(node);
            }
          }
          return new Job(node);
        });
  }

  boolean hasLiveWorker() {
    return runTransaction(
        transaction ->
            transaction.findNodes(WORKER_LABEL).stream()
                .anyMatch(worker -> Job.isFutureTime(worker.getProperty("aliveUntil", null))));
  }

  /** Returns the existing job; or deletes it and returns empty, if `mode` must run again. */
  private static Optional<Job> resolveDuplicate(Node existingNode, String mode, String request) {
    Job job = new Job(existingNode, true);
    if (!request.equals(job.getProperty("request"))) {
      throw new GsslException(
          "jobId '%s' belongs to a job with other settings. Use a new jobId."
              .formatted(job.getProperty("jobId")));
    }
    if (!MODES_RETURNING_NODES.contains(mode)) {
      return Optional.of(job);
    }
    // Element ids are valid for one call only, and these modes do not modify the user's data.
    if (job.isPending()) {
      throw new GsslException(
          "jobId '%s' belongs to a job that is streaming to another call. Use a new jobId."
              .formatted(job.getProperty("jobId")));
    }
    existingNode.delete();
    return Optional.empty();
  }

  private Job createJob(Transaction transaction, Map<String, Object> properties) {
    if (!hasLiveWorker()) {
      throw new GsslException("no worker is running for this database. " + START_WORKER_HINT);
    }
    Node node = transaction.createNode(JOB_LABEL);
    properties.forEach(node::setProperty);
    return new Job(node);
  }

  private static void setCancelledStatus(Node jobNode) {
    jobNode.setProperty("status", "CANCELLED");
    jobNode.setProperty("finishedAt", ZonedDateTime.now());
    jobNode.removeProperty("stage");
    if (jobNode.hasProperty("partlyWritten")) {
      jobNode.setProperty(
          "error",
          "The write is incomplete: its last attempt set "
              + jobNode.getProperty("nodesWritten", 0)
              + " nodes, and the others may hold older values. Run the job again.");
    }
  }

  private <T> T runTransaction(Function<Transaction, T> body) {
    try (var transaction = database.beginTx(TRANSACTION_TIMEOUT_SECONDS, TimeUnit.SECONDS)) {
      T result = body.apply(transaction);
      transaction.commit();
      return result;
    } catch (NotFoundException error) {
      throw new GsslException("the job node was deleted before the call returned. Retry the call.");
    }
  }

  private static Node getJobNode(Transaction transaction, String jobId) {
    return Optional.ofNullable(jobId)
        .flatMap(id -> findJobNode(transaction, id))
        .orElseThrow(
            () ->
                new GsslException(
                    "jobId must be the id of an existing job; got '%s'. See gssl.jobs()."
                        .formatted(jobId)));
  }

  /** Returns the newest job with `jobId`, since plain Cypher can create duplicates. */
  private static Optional<Node> findJobNode(Transaction transaction, String jobId) {
    try (Stream<Node> nodes = transaction.findNodes(JOB_LABEL, "jobId", jobId).stream()) {
      return nodes.max(Comparator.comparingDouble(node -> new Job(node).getCreationEpochSeconds()));
    }
  }
}
