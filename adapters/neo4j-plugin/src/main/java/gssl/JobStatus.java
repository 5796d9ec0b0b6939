package gssl;

import java.util.Map;

/** A row of `gssl.jobs`. */
public final class JobStatus {
  public final Object jobId;
  public final String status;
  public final Object stage;
  public final Object progress;
  public final Object error;
  public final Object nodesWritten;
  public final Object createdAt;
  public final Object finishedAt;
  public final Map<String, Object> configuration;
  public final Boolean repeated;
  public final Object ranAt;

  JobStatus(Job job) {
    jobId = job.getProperty("jobId");
    status = job.getStatus();
    stage = job.getProperty("stage");
    progress = job.getProperty("progress");
    error = job.getProperty("error");
    nodesWritten = job.getProperty("nodesWritten");
    createdAt = job.getProperty("createdAt");
    finishedAt = job.getProperty("finishedAt");
    configuration = job.getConfiguration();
    repeated = job.repeated();
    ranAt = job.getRanAt();
  }
}
