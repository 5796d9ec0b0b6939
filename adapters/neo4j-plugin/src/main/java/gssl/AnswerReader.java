package gssl;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.NotFoundException;
import org.neo4j.graphdb.Transaction;

/** Decodes the result rows that a query job, such as explain or suggest, stores on its node. */
public final class AnswerReader {
  public record Suggestion(
      Node node,
      Long rank,
      Object predictedClass,
      String name,
      Double runAgeSeconds,
      Boolean recomputed) {}

  public record AuditNode(
      Node node, Long rank, String name, Double runAgeSeconds, Boolean recomputed) {}

  public record Suspect(
      Node node,
      Object knownClass,
      Object suggestedClass,
      Long rank,
      String name,
      Double runAgeSeconds,
      Boolean recomputed) {}

  public record Influence(
      Node knownNode,
      Object knownClass,
      Double share,
      List<Node> pathNodes,
      List<String> relationshipTypes,
      Map<String, Object> predictedProbabilities,
      Map<String, Object> walkProbabilities,
      Map<String, Object> learnedChange,
      String name,
      Map<String, Object> scores,
      List<Map<String, Object>> parts,
      Double runAgeSeconds,
      Boolean recomputed) {}

  private final Map<String, Object> properties;
  private final List<Map<String, Object>> rows;
  private final Transaction callerTransaction;
  private final Double runAgeSeconds;
  private final Boolean isRecomputed;

  AnswerReader(Job job, Transaction callerTransaction) {
    this.properties = job.properties();
    this.rows = PropertyCodec.decodeTable("answer", properties);
    this.callerTransaction = callerTransaction;
    this.runAgeSeconds = (Double) job.getProperty("runAgeSeconds");
    this.isRecomputed = (Boolean) job.getProperty("recomputed");
  }

  Stream<Suggestion> readSuggestions() {
    var predictions = PropertyCodec.decodeMap("predicted", properties);
    var classes = (List<?>) predictions.get("classes");
    var classIndices = (List<?>) predictions.get("positions");
    return mapRows(
        (row, rowIndex) -> {
          int classIndex = ((Number) classIndices.get(rowIndex)).intValue();
          return new Suggestion(
              getNode(row.get("node")),
              rowIndex + 1L,
              classIndex < 0 ? null : classes.get(classIndex),
              getName(row),
              runAgeSeconds,
              isRecomputed);
        });
  }

  Stream<AuditNode> readAuditNodes() {
    return mapRows(
        (row, rowIndex) ->
            new AuditNode(
                getNode(row.get("node")),
                rowIndex + 1L,
                getName(row),
                runAgeSeconds,
                isRecomputed));
  }

  Stream<Suspect> readSuspects() {
    return mapRows(
        (row, rowIndex) ->
            new Suspect(
                getNode(row.get("node")),
                row.get("knownClass"),
                row.get("suggestedClass"),
                rowIndex + 1L,
                getName(row),
                runAgeSeconds,
                isRecomputed));
  }

  @SuppressWarnings("unchecked")
  Stream<Influence> readInfluences() {
    var paths = PropertyCodec.decodeMap("paths", properties);
    var explanation = PropertyCodec.decodeMap("explanation", properties);
    var probabilities = (Map<String, Object>) explanation.get("predictedProbabilities");
    var walkProbabilities = (Map<String, Object>) explanation.get("walkProbabilities");
    var learnedChange = (Map<String, Object>) explanation.get("learnedChange");
    var scores = (Map<String, Object>) explanation.get("scores");
    var attributions =
        readAttributions(
            (List<String>) explanation.get("classes"),
            (List<Double>) explanation.get("partScores"));
    // A prediction without influences is returned as one row with a null knownNode.
    if (rows.isEmpty() && (probabilities != null || scores != null)) {
      return Stream.of(
          new Influence(
              null,
              null,
              null,
              List.of(),
              List.of(),
              probabilities,
              walkProbabilities,
              learnedChange,
              null,
              scores,
              attributions,
              runAgeSeconds,
              isRecomputed));
    }
    return mapRows(
        (row, rowIndex) -> {
          var path = (Map<String, List<String>>) paths.get(rowIndex.toString());
          return new Influence(
              getNode(row.get("node")),
              row.get("knownClass"),
              (Double) row.get("share"),
              path.get("nodes").stream().map(this::getNode).toList(),
              path.get("relationshipTypes"),
              probabilities,
              walkProbabilities,
              learnedChange,
              getName(row),
              scores,
              attributions,
              runAgeSeconds,
              isRecomputed);
        });
  }

  /** `scores` is a row-major matrix with one row per attribution and one column per class. */
  private List<Map<String, Object>> readAttributions(List<String> classes, List<Double> scores) {
    var attributions = PropertyCodec.decodeTable("parts", properties);
    int scoreIndex = 0;
    for (var attribution : attributions) {
      Map<String, Object> scoresByClass = new LinkedHashMap<>();
      for (String className : classes) {
        scoresByClass.put(className, scores.get(scoreIndex++));
      }
      attribution.replaceAll((column, cell) -> PropertyCodec.decodeNullableString(cell));
      attribution.computeIfPresent("node", (column, elementId) -> getNode(elementId));
      attribution.put("byClass", scoresByClass);
    }
    return attributions;
  }

  private static String getName(Map<String, Object> row) {
    return PropertyCodec.decodeNullableString(row.get("name"));
  }

  private <T> Stream<T> mapRows(BiFunction<Map<String, Object>, Integer, T> mapper) {
    return IntStream.range(0, rows.size()).mapToObj(index -> mapper.apply(rows.get(index), index));
  }

  private Node getNode(Object elementId) {
    try {
      return callerTransaction.getNodeByElementId((String) elementId);
    } catch (NotFoundException error) {
      throw new GsslException(
          "node " + elementId + " in the result was deleted during the call. Retry the call.");
    }
  }
}
