package gssl;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Converts between maps and flat node properties, where `a.b` is the entry `b` of the map `a`. */
final class PropertyCodec {
  private PropertyCodec() {}

  static Map<String, Object> encodeConfiguration(Map<String, Object> config) {
    Map<String, Object> properties = new HashMap<>();
    config.forEach(
        (key, value) -> {
          if (key.isBlank()) {
            throw new GsslException(
                "configuration keys must not be blank; got '%s'. Name the setting, or remove it."
                    .formatted(key));
          } else if (value instanceof Map<?, ?> entries) {
            entries.forEach(
                (entryKey, entryValue) -> putValue(properties, key + "." + entryKey, entryValue));
          } else {
            putValue(properties, key, value);
          }
        });
    return properties;
  }

  /** Returns the map that is stored under `name`, with at most one level of nested maps. */
  static Map<String, Object> decodeMap(String name, Map<String, Object> properties) {
    Map<String, Object> map = new HashMap<>();
    Map<String, Map<String, Object>> nestedMaps = new HashMap<>();
    decodeArrays(properties)
        .forEach(
            (key, value) -> {
              String[] path = key.split("\\.", 3);
              if (path[0].equals(name) && path.length == 2) {
                map.put(path[1], value);
              } else if (path[0].equals(name) && path.length == 3) {
                nestedMaps.computeIfAbsent(path[1], unused -> new HashMap<>()).put(path[2], value);
              }
            });
    map.putAll(nestedMaps);
    return map;
  }

  /** Returns the rows of the table that is stored under `name` as one list per column. */
  static List<Map<String, Object>> decodeTable(String name, Map<String, Object> properties) {
    return transposeColumns(decodeMap(name, properties));
  }

  /** Converts a map from each column's name to its list of cells into a list of rows. */
  static List<Map<String, Object>> transposeColumns(Map<String, Object> columns) {
    List<Map<String, Object>> rows = new ArrayList<>();
    columns.forEach(
        (column, values) -> {
          List<?> cells = (List<?>) values;
          for (int i = 0; i < cells.size(); i++) {
            if (i == rows.size()) {
              rows.add(new HashMap<>());
            }
            rows.get(i).put(column, cells.get(i));
          }
        });
    return rows;
  }

  /** Returns a copy of `properties` in which each array is converted to a list. */
  static Map<String, Object> decodeArrays(Map<String, Object> properties) {
    Map<String, Object> copy = new HashMap<>(properties);
    copy.replaceAll((key, value) -> value.getClass().isArray() ? toList(value) : value);
    return copy;
  }

  /** A stored list cannot contain null, so the empty string encodes it. */
  static String decodeNullableString(Object cell) {
    return "".equals(cell) ? null : (String) cell;
  }

  /** In a list of floats, NaN encodes null. */
  static Double decodeNullableDouble(Object cell) {
    return cell instanceof Double value && !value.isNaN() ? value : null;
  }

  private static List<Object> toList(Object array) {
    return IntStream.range(0, Array.getLength(array)).mapToObj(i -> Array.get(array, i)).toList();
  }

  private static void putValue(Map<String, Object> properties, String key, Object value) {
    if (value instanceof String || value instanceof Number || value instanceof Boolean) {
      properties.put(key, value);
    } else if (value instanceof List<?> list && list.stream().allMatch(String.class::isInstance)) {
      properties.put(key, list.toArray(String[]::new));
    } else if (value instanceof List<?> list && list.stream().allMatch(Long.class::isInstance)) {
      properties.put(key, list.stream().mapToLong(Long.class::cast).toArray());
    } else if (value != null) {
      throw new GsslException(
          "%s must be a string, a number, a boolean, or a list of strings or of integers; got %s."
              .formatted(key, value));
    }
  }
}
