package gssl;

import java.util.List;
import java.util.Map;

/** The row that `write` and `stats` return. */
public final class Summary {
  public final String jobId;
  public final Long nodeCount;
  public final Long relationshipCount;
  public final Long classCount;
  public final Long knownCount;
  public final Long unreachedCount;
  public final Long nodesWritten;
  public final Long nodePropertiesWritten;
  public final Long nodesSkipped;
  public final Double errorBound;
  public final Long preProcessingMillis;
  public final Long computeMillis;
  public final Long writeMillis;
  public final Map<String, Object> learned;
  public final Map<String, Object> configuration;
  public final List<String> leaks;
  public final Map<String, Object> accepted;
  public final Boolean repeated;
  public final Object ranAt;
  public final Long auditCount;

  Summary(Job job) {
    jobId = (String) job.getProperty("jobId");
    nodeCount = (Long) job.getProperty("nodeCount");
    relationshipCount = (Long) job.getProperty("relationshipCount");
    classCount = (Long) job.getProperty("classCount");
    knownCount = (Long) job.getProperty("knownCount");
    unreachedCount = (Long) job.getProperty("unreachedCount");
    nodesWritten = (Long) job.getProperty("nodesWritten");
    nodePropertiesWritten = (Long) job.getProperty("nodePropertiesWritten");
    nodesSkipped = (Long) job.getProperty("nodesSkipped");
    errorBound = (Double) job.getProperty("errorBound");
    preProcessingMillis = (Long) job.getProperty("preProcessingMillis");
    computeMillis = (Long) job.getProperty("computeMillis");
    writeMillis = (Long) job.getProperty("writeMillis");
    learned = PropertyCodec.decodeMap("learned", job.properties());
    configuration = job.getConfiguration();
    leaks = job.getLeaks();
    accepted = PropertyCodec.decodeMap("accepted", job.properties());
    accepted.computeIfPresent("perClass", (key, columns) -> decodeClassRows(columns));
    repeated = job.repeated();
    ranAt = job.getRanAt();
    auditCount = (Long) job.getProperty("auditCount");
  }

  @SuppressWarnings("unchecked")
  private static List<Map<String, Object>> decodeClassRows(Object columns) {
    var rows = PropertyCodec.transposeColumns((Map<String, Object>) columns);
    for (var row : rows) {
      row.put("threshold", PropertyCodec.decodeNullableDouble(row.get("threshold")));
      row.put("precision", PropertyCodec.decodeNullableDouble(row.get("precision")));
      row.put("reason", PropertyCodec.decodeNullableString(row.get("reason")));
    }
    return rows;
  }
}
