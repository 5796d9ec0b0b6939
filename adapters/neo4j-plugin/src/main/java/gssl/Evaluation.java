package gssl;

import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** A row of `gssl.evaluate`. */
public final class Evaluation {
  public final String jobId;
  public final String method;
  public final Double accuracy;
  public final Double macroF1;
  public final Double logLoss;
  public final Double calibrationError;
  public final Long knownCount;
  public final Long unreachedCount;
  public final Long validationFolds;
  public final List<Map<String, Object>> perClass;
  public final List<List<Long>> confusionMatrix;
  public final List<Map<String, Object>> acceptance;
  public final Double baseline;
  public final List<Double> interval;
  public final Map<String, Object> rareClass;
  public final Boolean weighted;
  public final String cannotEstimate;
  public final List<String> leaks;
  public final Double auroc;
  public final Double averagePrecision;
  public final Long top;
  public final Double recallAtTop;
  public final Boolean repeated;
  public final Object ranAt;
  public final String basis;
  public final String basisDescription;
  public final Double microF1;
  public final Double exactMatch;

  @SuppressWarnings("unchecked")
  Evaluation(Job job, String method) {
    var metrics =
        (Map<String, Object>) PropertyCodec.decodeMap("evaluation", job.properties()).get(method);
    this.method = method;
    jobId = (String) job.getProperty("jobId");
    accuracy = (Double) metrics.get("accuracy");
    macroF1 = (Double) metrics.get("macroF1");
    logLoss = (Double) metrics.get("logLoss");
    calibrationError = (Double) metrics.get("calibrationError");
    knownCount = (Long) metrics.get("knownCount");
    unreachedCount = (Long) metrics.get("unreachedCount");
    validationFolds = (Long) metrics.get("validationFolds");
    perClass = PropertyCodec.decodeTable("perClass", metrics);
    acceptance = PropertyCodec.decodeTable("acceptance", metrics);
    baseline = (Double) metrics.get("baseline");
    interval = (List<Double>) metrics.get("interval");
    var rareClassMetrics = PropertyCodec.decodeMap("rareClass", metrics);
    rareClass = rareClassMetrics.isEmpty() ? null : rareClassMetrics;
    weighted = (Boolean) metrics.get("weighted");
    cannotEstimate = (String) metrics.get("cannotEstimate");
    leaks = job.getLeaks();
    auroc = (Double) metrics.get("auroc");
    averagePrecision = (Double) metrics.get("averagePrecision");
    top = (Long) metrics.get("top");
    recallAtTop = (Double) metrics.get("recallAtTop");
    repeated = job.repeated();
    ranAt = job.getRanAt();
    basis = (String) metrics.get("basis");
    basisDescription = (String) metrics.get("basisDescription");
    microF1 = (Double) metrics.get("microF1");
    exactMatch = (Double) metrics.get("exactMatch");
    var cells = (List<Long>) metrics.get("confusionMatrix");
    int classCount = perClass.size();
    confusionMatrix =
        IntStream.range(0, classCount)
            .mapToObj(row -> cells.subList(row * classCount, (row + 1) * classCount))
            .toList();
  }
}
