package gssl;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Optional;
import java.util.function.Supplier;
import org.eclipse.collections.impl.factory.primitive.IntObjectMaps;
import org.neo4j.internal.kernel.api.RelTypeSupplier;
import org.neo4j.internal.kernel.api.security.AccessMode;
import org.neo4j.kernel.impl.newapi.Labels;
import org.neo4j.storageengine.api.PropertySelection;

/**
 * The per-entity checks that Neo4j's cursors make on an {@link AccessMode}, by token id. A check is
 * false if a property-based rule applies, because its result then differs between entities.
 *
 * <p>The plugin is compiled against 5.26, so it calls the methods of later releases by reflection.
 */
final class AccessRules {
  private static final int[] ANY_TOKEN = {-1};

  private static final Optional<Method> TRAVERSE_NODE = findMethod("allowsTraverseNode", 2);
  private static final Optional<Method> TRAVERSE_RELATIONSHIP =
      findMethod("allowsTraverseRelationship", 2);
  private static final Optional<Method> READ_NODE = findMethod("allowsReadNodeProperties", 3);
  private static final Optional<Method> READ_RELATIONSHIP =
      findMethod("allowsReadRelProperties", 3);
  private static final Optional<Method> READ_ALL_NODES =
      findMethod("allowsTraverseAndReadAllMatchingNodeProperties", 2);
  private static final Optional<Method> READ_ALL_RELATIONSHIPS =
      findMethod("allowsTraverseAndReadAllMatchingRelProperties", 2);
  private static final boolean HAS_5_26_API = TRAVERSE_NODE.isEmpty();

  private final AccessMode mode;

  AccessRules(AccessMode mode) {
    this.mode = mode;
  }

  /** Whether no rule restricts `key`. After 5.26, any traversal rule also makes this false. */
  boolean canReadEverywhere(int key) {
    if (READ_ALL_NODES.isEmpty()) {
      return mode.allowsReadPropertyAllLabels(key)
          && !mode.disallowsReadPropertyForSomeLabel(key)
          && mode.allowsReadPropertyAllRelTypes(key);
    }
    return invokeCheck(READ_ALL_NODES, ANY_TOKEN, new int[] {key})
        && invokeCheck(READ_ALL_RELATIONSHIPS, ANY_TOKEN, new int[] {key});
  }

  /** Whether a node with exactly these `labels` can be traversed. */
  boolean canTraverseNode(int[] labels) {
    if (mode.allowsTraverseAllLabels()) {
      return true;
    }
    if (HAS_5_26_API) {
      return mode.allowsTraverseNode(labels)
          && (!mode.hasTraversePropertyRules()
              || mode.getTraverseSecurityProperties(labels).isEmpty());
    }
    var probe = new PropertyProbe();
    return invokeCheck(TRAVERSE_NODE, createLabelsSupplier(labels), probe.provider)
        && !probe.wasRead;
  }

  /** Whether a relationship of `type` between two traversable nodes can be traversed. */
  boolean canTraverseRelationship(int type) {
    if (HAS_5_26_API) {
      return mode.allowsTraverseRelType(type);
    }
    var probe = new PropertyProbe();
    return invokeCheck(TRAVERSE_RELATIONSHIP, type, probe.provider) && !probe.wasRead;
  }

  boolean canReadNodeProperty(int[] labels, int key) {
    if (HAS_5_26_API) {
      return !mode.hasPropertyReadRules(key)
          && mode.allowsReadNodeProperty(() -> Labels.from(labels), key);
    }
    return canReadProperty(READ_NODE, createLabelsSupplier(labels), key);
  }

  boolean canReadRelationshipProperty(int type, int key) {
    RelTypeSupplier typeSupplier = () -> type;
    return HAS_5_26_API
        ? mode.allowsReadRelationshipProperty(typeSupplier, key)
        : canReadProperty(READ_RELATIONSHIP, typeSupplier, key);
  }

  private boolean canReadProperty(Optional<Method> method, Object tokenSupplier, int key) {
    var probe = new PropertyProbe();
    Supplier<Object> providerSupplier = () -> probe.provider;
    return invokeCheck(method, tokenSupplier, new int[] {key}, providerSupplier) && !probe.wasRead;
  }

  private boolean invokeCheck(Optional<Method> method, Object... arguments) {
    try {
      return (Boolean) method.orElseThrow(NoSuchMethodException::new).invoke(mode, arguments);
    } catch (ReflectiveOperationException | IllegalArgumentException error) {
      throw createUnsupportedError(error);
    }
  }

  static GsslException createUnsupportedError(Throwable cause) {
    var error =
        new GsslException(
            "the plugin cannot evaluate the caller's privileges on this Neo4j release. "
                + "Create the job with plain Cypher.");
    error.addSuppressed(cause);
    return error;
  }

  /** Records whether a rule requests property values from a `SelectedPropertiesProvider`. */
  private static final class PropertyProbe {
    boolean wasRead;
    final Object provider =
        createTraversalArgument(
            1,
            (proxy, method, arguments) -> {
              wasRead |= !((PropertySelection) arguments[0]).isEmpty();
              return IntObjectMaps.immutable.empty();
            });
  }

  private static Object createLabelsSupplier(int[] labels) {
    return createTraversalArgument(0, (proxy, method, arguments) -> Labels.from(labels));
  }

  /** Implements the functional interface that is parameter `index` of `allowsTraverseNode`. */
  private static Object createTraversalArgument(int index, InvocationHandler handler) {
    Class<?> type = TRAVERSE_NODE.orElseThrow().getParameterTypes()[index];
    return Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler);
  }

  private static Optional<Method> findMethod(String name, int parameterCount) {
    return Arrays.stream(AccessMode.class.getMethods())
        .filter(method -> method.getName().equals(name))
        .filter(method -> method.getParameterCount() == parameterCount)
        .findFirst();
  }
}
