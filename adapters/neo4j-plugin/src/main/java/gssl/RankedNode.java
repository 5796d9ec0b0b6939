package gssl;

import org.neo4j.graphdb.Node;

/** A row of `gssl.rank.stream`. */
public record RankedNode(Node node, Double score, Long rank, String name) {}
