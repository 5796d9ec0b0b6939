package gssl;

/** A user-facing error, whose message states the cause and the remedy. */
public final class GsslException extends RuntimeException {
  GsslException(String message) {
    super(message.strip());
  }
}
