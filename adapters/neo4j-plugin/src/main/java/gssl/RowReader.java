package gssl;

import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Label;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.NotFoundException;
import org.neo4j.graphdb.Transaction;

/**
 * Reads and then deletes the `:GsslRows` nodes in which a worker has stored a streamed result.
 * Neo4j reuses no id while the caller's transaction is open, so the rows' element ids stay valid.
 */
final class RowReader {
  private static final Label BATCH_LABEL = Label.label("GsslRows");

  private final GraphDatabaseService database;
  private final Transaction callerTransaction;

  RowReader(GraphDatabaseService database, Transaction callerTransaction) {
    this.database = database;
    this.callerTransaction = callerTransaction;
  }

  Stream<Prediction> readPredictions(String token) {
    return consumeRows(token, RowReader::toPrediction);
  }

  Stream<RankedNode> readRanking(String token) {
    return consumeRows(token, RowReader::toRankedNode);
  }

  void deleteBatches(String token) {
    findBatchIds(token).forEach(this::deleteBatch);
  }

  private record Row(Node node, Map<String, Object> batch, int index) {
    Object getValue(String column) {
      return getCell(batch, column, index);
    }

    String getName() {
      return batch.containsKey("names")
          ? PropertyCodec.decodeNullableString(getValue("names"))
          : null;
    }
  }

  /** Closing the returned stream deletes the batches. */
  private <T> Stream<T> consumeRows(String token, Function<Row, T> mapper) {
    return findBatchIds(token).stream()
        .flatMap(this::readBatch)
        .map(mapper)
        .onClose(() -> deleteBatches(token));
  }

  private List<String> findBatchIds(String token) {
    try (Transaction transaction = database.beginTx()) {
      return transaction.findNodes(BATCH_LABEL, "token", token).stream()
          .sorted(Comparator.comparing(node -> (Long) node.getProperty("part")))
          .map(Node::getElementId)
          .toList();
    }
  }

  private Stream<Row> readBatch(String batchId) {
    Map<String, Object> batch;
    try (Transaction transaction = database.beginTx()) {
      batch =
          PropertyCodec.decodeArrays(transaction.getNodeByElementId(batchId).getAllProperties());
    }
    return IntStream.range(0, ((List<?>) batch.get("nodes")).size())
        .mapToObj(nodeIndex -> readRow(batch, nodeIndex))
        .filter(Objects::nonNull);
  }

  /** Returns null if the node was deleted after the worker stored `batch`. */
  private Row readRow(Map<String, Object> batch, int nodeIndex) {
    try {
      Node node = callerTransaction.getNodeByElementId((String) getCell(batch, "nodes", nodeIndex));
      return new Row(node, batch, ((Number) getCell(batch, "rows", nodeIndex)).intValue());
    } catch (NotFoundException error) {
      return null;
    }
  }

  private static Prediction toPrediction(Row row) {
    List<?> classKeys = (List<?>) row.batch.get("keys");
    int rowOffset = row.index * classKeys.size();
    Map<String, Object> probabilities = new LinkedHashMap<>();
    for (int classIndex = 0; classIndex < classKeys.size(); classIndex++) {
      Double probability = (Double) getCell(row.batch, "probabilities", rowOffset + classIndex);
      if (!probability.isNaN()) {
        probabilities.put((String) classKeys.get(classIndex), probability);
      }
    }
    Double confidence = (Double) row.getValue("confidence");
    return new Prediction(
        row.node,
        row.batch.get("class." + row.getValue("classes")),
        confidence.isNaN() ? null : confidence,
        probabilities,
        (Boolean) row.getValue("known"),
        row.getName());
  }

  private static RankedNode toRankedNode(Row row) {
    return new RankedNode(
        row.node, (Double) row.getValue("scores"), (Long) row.getValue("ranks"), row.getName());
  }

  private static Object getCell(Map<String, Object> batch, String column, int index) {
    return ((List<?>) batch.get(column)).get(index);
  }

  private void deleteBatch(String batchId) {
    try (Transaction transaction = database.beginTx()) {
      transaction.getNodeByElementId(batchId).delete();
      transaction.commit();
    }
  }
}
