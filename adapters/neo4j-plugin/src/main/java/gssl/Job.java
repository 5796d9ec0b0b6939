package gssl;

import java.time.ZonedDateTime;
import java.util.List;
import java.util.Map;
import org.neo4j.graphdb.Node;

/**
 * A snapshot of a job node. If plain Cypher created the node, its values may have any type.
 *
 * @param repeated whether the call submitted the jobId of this existing job, and so started no run
 */
record Job(String elementId, Map<String, Object> properties, boolean repeated) {
  Job(Node node) {
    this(node, false);
  }

  Job(Node node, boolean repeated) {
    this(node.getElementId(), node.getAllProperties(), repeated);
  }

  static boolean isFutureTime(Object value) {
    return value instanceof ZonedDateTime time && time.isAfter(ZonedDateTime.now());
  }

  Object getProperty(String name) {
    return properties.get(name);
  }

  String getStatus() {
    return properties.getOrDefault("status", "QUEUED").toString();
  }

  String getError() {
    return properties.getOrDefault("error", "").toString();
  }

  boolean isPending() {
    return getStatus().equals("QUEUED") || getStatus().equals("RUNNING");
  }

  /** Whether a worker has an unexpired lease on the job. */
  boolean isLeased() {
    return isFutureTime(getProperty("leaseUntil"));
  }

  /** Returns `createdAt` in Unix time, or infinity if it is unset, so the job sorts as newest. */
  double getCreationEpochSeconds() {
    return getProperty("createdAt") instanceof ZonedDateTime time
        ? time.toEpochSecond() + time.getNano() / 1e9
        : Double.POSITIVE_INFINITY;
  }

  /** Returns the end time of the job or of a watch's latest run, or null if neither has ended. */
  Object getRanAt() {
    return properties.getOrDefault("ranAt", getProperty("finishedAt"));
  }

  /** Returns the `token` of the `:GsslRows` nodes of a finished or running stream job. */
  String getRowsToken() {
    return String.valueOf(properties.getOrDefault("output.rows", getProperty("token")));
  }

  @SuppressWarnings("unchecked")
  List<String> getLeaks() {
    return (List<String>) PropertyCodec.decodeArrays(properties).getOrDefault("leaks", List.of());
  }

  Map<String, Object> getConfiguration() {
    return PropertyCodec.decodeMap("configuration", properties);
  }
}
