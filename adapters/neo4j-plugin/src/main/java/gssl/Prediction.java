package gssl;

import java.util.Map;
import org.neo4j.graphdb.Node;

/** A row of a `stream` procedure. An unreached node has a null class and no probabilities. */
public record Prediction(
    Node node,
    Object predictedClass,
    Double confidence,
    Map<String, Object> predictedProbabilities,
    Boolean known,
    String name) {}
