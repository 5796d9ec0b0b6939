package gssl;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.eclipse.collections.impl.factory.primitive.IntSets;
import org.neo4j.internal.kernel.api.RelTypeSupplier;
import org.neo4j.internal.kernel.api.TokenSet;
import org.neo4j.internal.kernel.api.security.AccessMode;
import org.neo4j.kernel.impl.api.security.OverriddenAccessMode;
import org.neo4j.kernel.impl.api.security.RestrictedAccessMode;
import org.neo4j.storageengine.api.PropertySelection;

/**
 * Prints the limits of each role on stdin. Enterprise Edition's access mode is not public, so this
 * implements the Javadoc of {@link AccessMode}, inside the wrappers that Neo4j uses for procedures.
 *
 * <p>A role is a line of rules, each `GRANT|DENY NODE|RELATIONSHIP token|* TRAVERSE|key|* [WHERE]`,
 * or `BOOSTED`. `*` as the action covers traversal and every key.
 */
public record PrivilegesHarness(List<String[]> rules) implements InvocationHandler {
  static final Map<Integer, String> LABELS = Map.of(0, "Paper", 1, "Draft", 2, "Secret");
  static final Map<Integer, String> TYPES = Map.of(0, "CITES", 1, "PAYS");
  static final Map<Integer, String> KEYS = Map.of(0, "topic", 1, "salary", 2, "weight");
  static final String NODE = "NODE", RELATIONSHIP = "RELATIONSHIP", TRAVERSE = "TRAVERSE";

  public static void main(String[] arguments) throws Exception {
    for (String role : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
      var rules = Arrays.stream(role.split(", ")).map(rule -> rule.split(" "));
      var handler = new PrivilegesHarness(rules.filter(rule -> rule.length > 1).toList());
      Class<?>[] interfaces = {AccessMode.class};
      Object mode = Proxy.newProxyInstance(interfaces[0].getClassLoader(), interfaces, handler);
      Class<?> wrapper =
          role.contains("BOOSTED") ? OverriddenAccessMode.class : RestrictedAccessMode.class;
      var constructor = wrapper.getConstructors()[0];
      Object writeMode = constructor.getParameterTypes()[1].getField("WRITE").get(null);
      var procedureMode = (AccessMode) constructor.newInstance(mode, writeMode);
      System.out.println(
          new TreeMap<>(Privileges.computeLimits(procedureMode, LABELS, TYPES, KEYS))
              .entrySet().stream()
                  .map(entry -> entry.getKey() + "=" + String.join(",", entry.getValue()))
                  .collect(Collectors.joining(" ")));
    }
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] args) throws Exception {
    return switch (method.getName() + "/" + method.getParameterCount()) {
      case "allowsTraverseAllLabels/0" -> isAllowedForAll(NODE, TRAVERSE);
      case "allowsTraverseAllRelTypes/0" -> isAllowedForAll(RELATIONSHIP, TRAVERSE);
      // Neo4j 5.26
      case "allowsTraverseNode/1" -> isAllowed(NODE, (int[]) args[0], TRAVERSE, null);
      case "allowsTraverseRelType/1" -> isAllowed(RELATIONSHIP, toIds(args[0]), TRAVERSE, null);
      case "hasTraversePropertyRules/0" -> hasCondition(NODE, new int[] {0, 1, 2}, TRAVERSE);
      case "getTraverseSecurityProperties/1" ->
          hasCondition(NODE, (int[]) args[0], TRAVERSE)
              ? IntSets.immutable.of(0)
              : IntSets.immutable.empty();
      case "hasPropertyReadRules/1" ->
          hasCondition(NODE, new int[] {0, 1, 2}, getKeyName(args[0]));
      case "allowsReadPropertyAllLabels/1" -> isAllowedForAll(NODE, getKeyName(args[0]));
      case "disallowsReadPropertyForSomeLabel/1" -> hasDenial(NODE, getKeyName(args[0]));
      case "allowsReadPropertyAllRelTypes/1" -> isAllowedForAll(RELATIONSHIP, getKeyName(args[0]));
      case "allowsReadNodeProperty/2" ->
          isAllowed(NODE, toIds(args[0]), getKeyName(args[1]), null);
      case "allowsReadRelationshipProperty/2" ->
          isAllowed(RELATIONSHIP, toIds(args[0]), getKeyName(args[1]), null);
      // Neo4j 2026
      case "allowsTraverseNode/2" -> isAllowed(NODE, toIds(args[0]), TRAVERSE, args[1]);
      case "allowsTraverseRelationship/2" ->
          isAllowed(RELATIONSHIP, toIds(args[0]), TRAVERSE, args[1]);
      case "allowsReadNodeProperties/3" ->
          isAllowed(NODE, toIds(args[0]), getKeyName(args[1]), ((Supplier<?>) args[2]).get());
      case "allowsReadRelProperties/3" ->
          isAllowed(
              RELATIONSHIP, toIds(args[0]), getKeyName(args[1]), ((Supplier<?>) args[2]).get());
      case "allowsTraverseAndReadAllMatchingNodeProperties/2" ->
          isAllowedForAll(NODE, TRAVERSE) && isAllowedForAll(NODE, getKeyName(args[1]));
      case "allowsTraverseAndReadAllMatchingRelProperties/2" ->
          isAllowedForAll(NODE, TRAVERSE)
              && isAllowedForAll(RELATIONSHIP, TRAVERSE)
              && isAllowedForAll(RELATIONSHIP, getKeyName(args[1]));
      default -> throw new UnsupportedOperationException(method.toString());
    };
  }

  /** Returns the rules that apply to an entity with the tokens `ids`. */
  List<String[]> findRules(String entity, int[] ids, String action) {
    var names = IntStream.of(ids).mapToObj((entity.equals(NODE) ? LABELS : TYPES)::get).toList();
    return rules.stream()
        .filter(rule -> rule[1].equals(entity))
        .filter(rule -> rule[2].equals("*") || names.contains(rule[2]))
        .filter(rule -> rule[3].equals("*") || rule[3].equals(action))
        .toList();
  }

  boolean hasCondition(String entity, int[] ids, String action) {
    return findRules(entity, ids, action).stream().anyMatch(rule -> rule.length > 4);
  }

  boolean hasDenial(String entity, String action) {
    return findRules(entity, new int[] {0, 1, 2}, action).stream()
        .anyMatch(rule -> rule[0].equals("DENY"));
  }

  boolean isAllowedForAll(String entity, String action) throws Exception {
    return isAllowed(entity, new int[0], action, null) && !hasDenial(entity, action);
  }

  /** Evaluates the rules for an entity without properties, which matches no WHERE condition. */
  boolean isAllowed(String entity, int[] ids, String action, Object provider) throws Exception {
    if (provider != null && hasCondition(entity, ids, action)) {
      getFunctionalMethod(provider).invoke(provider, PropertySelection.selection(0));
    }
    var effects =
        findRules(entity, ids, action).stream()
            .filter(rule -> rule.length == 4)
            .map(rule -> rule[0])
            .toList();
    return effects.contains("GRANT") && !effects.contains("DENY");
  }

  static String getKeyName(Object key) throws Exception {
    return KEYS.get(toIds(key)[0]);
  }

  static int[] toIds(Object argument) throws Exception {
    if (argument instanceof int[] ids) {
      return ids;
    } else if (argument instanceof Integer id) {
      return new int[] {id};
    } else if (argument instanceof RelTypeSupplier supplier) {
      return new int[] {supplier.getRelType()};
    }
    return ((TokenSet) getFunctionalMethod(argument).invoke(argument)).all();
  }

  static Method getFunctionalMethod(Object function) {
    return function.getClass().getInterfaces()[0].getMethods()[0];
  }
}
