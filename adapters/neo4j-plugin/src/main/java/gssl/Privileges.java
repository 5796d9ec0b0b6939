package gssl;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import org.neo4j.exceptions.KernelException;
import org.neo4j.graphdb.Transaction;
import org.neo4j.internal.kernel.api.TokenRead;
import org.neo4j.internal.kernel.api.security.AccessMode;
import org.neo4j.kernel.api.KernelTransaction;
import org.neo4j.kernel.impl.coreapi.InternalTransaction;

/**
 * Converts the caller's read privileges to lists of names, which the worker applies to the job.
 * Under EXECUTE BOOSTED, Neo4j replaces the caller's access mode with one that reads everything.
 */
final class Privileges {
  private final AccessMode mode;
  private final AccessRules rules;
  private final Map<String, String[]> jobProperties = new HashMap<>();

  private Privileges(AccessMode mode) {
    this.mode = mode;
    this.rules = new AccessRules(mode);
  }

  /** Returns the job properties that hold the lists; none for a caller who may read everything. */
  static Map<String, String[]> computeLimits(Transaction transaction) {
    KernelTransaction kernel = ((InternalTransaction) transaction).kernelTransaction();
    TokenRead tokens = kernel.tokenRead();
    try {
      return computeLimits(
          kernel.securityContext().mode(),
          listTokens(tokens.labelCount(), tokens::nodeLabelName),
          listTokens(tokens.relationshipTypeCount(), tokens::relationshipTypeName),
          listTokens(tokens.propertyKeyCount(), tokens::propertyKeyName));
    } catch (LinkageError error) {
      throw AccessRules.createUnsupportedError(error);
    }
  }

  /** Each map holds the names of all tokens of one kind, by id. */
  static Map<String, String[]> computeLimits(
      AccessMode mode,
      Map<Integer, String> labels,
      Map<Integer, String> types,
      Map<Integer, String> keys) {
    var privileges = new Privileges(mode);
    privileges.limitNodes(labels, keys);
    privileges.limitRelationships(types, keys);
    return privileges.jobProperties;
  }

  /** A node can be traversed if one of its labels is granted and none is denied. */
  private void limitNodes(Map<Integer, String> labels, Map<Integer, String> keys) {
    List<int[]> labelSets = new ArrayList<>(); // The label sets of traversable nodes.
    if (rules.canTraverseNode(new int[0])) {
      labelSets.add(new int[0]);
    } else {
      int[] grantedLabels = filterIds(labels, label -> rules.canTraverseNode(new int[] {label}));
      putNames("labels", labels, grantedLabels);
      IntStream.of(grantedLabels).forEach(label -> labelSets.add(new int[] {label}));
    }
    if (labelSets.isEmpty()) {
      return;
    }
    // A label is denied if adding it makes a traversable node untraversable. A label that is not
    // denied may still deny properties, so it is added to `labelSets`.
    int[] baseLabels = labelSets.get(0);
    IntPredicate isDenied = label -> !rules.canTraverseNode(addLabel(baseLabels, label));
    int[] deniedLabels = filterIds(labels, isDenied);
    if (deniedLabels.length > 0) {
      putNames("deniedLabels", labels, deniedLabels);
    }
    for (int label : filterIds(labels, isDenied.negate())) {
      labelSets.add(addLabel(baseLabels, label));
    }
    limitProperties(
        "nodeProperties",
        keys,
        key -> labelSets.stream().allMatch(labelSet -> rules.canReadNodeProperty(labelSet, key)));
  }

  private void limitRelationships(Map<Integer, String> types, Map<Integer, String> keys) {
    boolean allowsAllTypes = mode.allowsTraverseAllRelTypes();
    int[] typeIds = filterIds(types, type -> allowsAllTypes || rules.canTraverseRelationship(type));
    if (!allowsAllTypes) {
      putNames("types", types, typeIds);
    }
    limitProperties(
        "relationshipProperties",
        keys,
        key -> IntStream.of(typeIds).allMatch(id -> rules.canReadRelationshipProperty(id, key)));
  }

  private void limitProperties(String limitName, Map<Integer, String> keys, IntPredicate canRead) {
    int[] readableKeys = filterIds(keys, key -> rules.canReadEverywhere(key) || canRead.test(key));
    if (readableKeys.length < keys.size()) {
      putNames(limitName, keys, readableKeys);
    }
  }

  private void putNames(String limitName, Map<Integer, String> tokens, int[] ids) {
    String[] names = IntStream.of(ids).mapToObj(tokens::get).sorted().toArray(String[]::new);
    // A worker that predates `privileges` rejects it as an unknown setting, so it cannot ignore it.
    jobProperties.put("privileges." + limitName, names);
  }

  private static int[] addLabel(int[] labels, int label) {
    IntStream allLabels = IntStream.concat(IntStream.of(labels), IntStream.of(label));
    return allLabels.distinct().sorted().toArray();
  }

  private static int[] filterIds(Map<Integer, String> tokens, IntPredicate predicate) {
    return tokens.keySet().stream().mapToInt(Integer::intValue).filter(predicate).toArray();
  }

  private interface NameLookup {
    String getName(int id) throws KernelException;
  }

  /** Neo4j's own lists omit the tokens that the caller is denied, so this looks them up by id. */
  private static Map<Integer, String> listTokens(int tokenCount, NameLookup lookup) {
    Map<Integer, String> names = new HashMap<>();
    for (int id = 0; names.size() < tokenCount; id++) {
      try {
        names.put(id, lookup.getName(id));
      } catch (KernelException unusedId) {
        // The id belongs to an internal token, or its creation was rolled back.
      }
    }
    return names;
  }
}
