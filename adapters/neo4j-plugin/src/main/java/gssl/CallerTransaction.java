package gssl;

import java.util.Collection;
import org.neo4j.graphdb.Transaction;
import org.neo4j.kernel.api.KernelTransaction;
import org.neo4j.kernel.impl.coreapi.InternalTransaction;
import org.neo4j.lock.ActiveLock;
import org.neo4j.lock.LockType;
import org.neo4j.lock.ResourceType;
import org.neo4j.memory.EmptyMemoryTracker;
import org.neo4j.memory.MemoryTracker;

/** Inspects the caller's transaction through the kernel API, since no public API exposes it. */
final class CallerTransaction {
  private CallerTransaction() {}

  /** The worker cannot read uncommitted changes, and the caller's locks would deadlock it. */
  static void requireNoChangesOrLocks(Transaction transaction) {
    KernelTransaction kernel = ((InternalTransaction) transaction).kernelTransaction();
    if (kernel.dataRead().transactionStateHasChanges()
        || getActiveLocks(kernel).stream()
            .map(ActiveLock.class::cast)
            .anyMatch(CallerTransaction::isBlockingWrites)) {
      throw new GsslException(
          "this transaction has changed or locked data, and the worker runs outside it: "
              + "commit first, then call.");
    }
  }

  private static boolean isBlockingWrites(ActiveLock lock) {
    return lock.lockType() == LockType.EXCLUSIVE || lock.resourceType() == ResourceType.NODE;
  }

  /** `activeLocks` takes no argument in Neo4j 5.26, and a `MemoryTracker` in later releases. */
  private static Collection<?> getActiveLocks(KernelTransaction kernel) {
    Class<?> type = kernel.getClass();
    try {
      try {
        return (Collection<?>) type.getMethod("activeLocks").invoke(kernel);
      } catch (NoSuchMethodException error) {
        return (Collection<?>)
            type.getMethod("activeLocks", MemoryTracker.class)
                .invoke(kernel, EmptyMemoryTracker.INSTANCE);
      }
    } catch (ReflectiveOperationException error) {
      throw new GsslException(
          "the plugin does not support this Neo4j release. Create the job with plain Cypher.");
    }
  }
}
