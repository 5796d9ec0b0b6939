package gssl;

import java.util.Map;
import java.util.stream.Stream;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;
import org.neo4j.procedure.TerminationGuard;

/**
 * The `gssl.*` procedures. They submit jobs to the Python worker, which validates and runs them. A
 * job is a node, so a procedure needs write access even if it writes no result.
 */
public class Procedures {
  @Context public GraphDatabaseService database;
  @Context public Transaction transaction;
  @Context public TerminationGuard guard;

  @Procedure(name = "gssl.classify.write", mode = Mode.WRITE)
  @Description("Writes class probabilities onto the nodes, by any method.")
  public Stream<Summary> writeClassification(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("write", null, config);
  }

  @Procedure(name = "gssl.classify.stream", mode = Mode.WRITE)
  @Description("Returns each node's class probabilities, by any method.")
  public Stream<Prediction> streamClassification(
      @Name("configuration") Map<String, Object> config) {
    return beginCall().streamPredictions(null, config);
  }

  @Procedure(name = "gssl.classify.stats", mode = Mode.WRITE)
  @Description("Classifies, and returns only the counts, by any method.")
  public Stream<Summary> computeClassificationStats(
      @Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("stats", null, config);
  }

  @Procedure(name = "gssl.rendezvous.write", mode = Mode.WRITE)
  @Description("Writes class probabilities onto the nodes, by Rendezvous.")
  public Stream<Summary> writeRendezvous(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("write", "rendezvous", config);
  }

  @Procedure(name = "gssl.rendezvous.stream", mode = Mode.WRITE)
  @Description("Returns each node's class probabilities, by Rendezvous.")
  public Stream<Prediction> streamRendezvous(@Name("configuration") Map<String, Object> config) {
    return beginCall().streamPredictions("rendezvous", config);
  }

  @Procedure(name = "gssl.rendezvous.stats", mode = Mode.WRITE)
  @Description("Classifies, and returns only the counts, by Rendezvous.")
  public Stream<Summary> computeRendezvousStats(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("stats", "rendezvous", config);
  }

  @Procedure(name = "gssl.pgp.write", mode = Mode.WRITE)
  @Description("Writes class probabilities onto the nodes, by PGP.")
  public Stream<Summary> writePgp(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("write", "pgp", config);
  }

  @Procedure(name = "gssl.pgp.stream", mode = Mode.WRITE)
  @Description("Returns each node's class probabilities, by PGP.")
  public Stream<Prediction> streamPgp(@Name("configuration") Map<String, Object> config) {
    return beginCall().streamPredictions("pgp", config);
  }

  @Procedure(name = "gssl.pgp.stats", mode = Mode.WRITE)
  @Description("Classifies, and returns only the counts, by PGP.")
  public Stream<Summary> computePgpStats(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("stats", "pgp", config);
  }

  @Procedure(name = "gssl.rank.write", mode = Mode.WRITE)
  @Description("Writes a score and a rank onto the nodes, from positive labels only.")
  public Stream<Summary> writeRanking(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("write", "rank", config);
  }

  @Procedure(name = "gssl.rank.stream", mode = Mode.WRITE)
  @Description("Returns the nodes by similarity to the labeled positives, in descending order.")
  public Stream<RankedNode> streamRanking(@Name("configuration") Map<String, Object> config) {
    return beginCall().streamRanking(config);
  }

  @Procedure(name = "gssl.rank.stats", mode = Mode.WRITE)
  @Description("Ranks, and returns only the counts.")
  public Stream<Summary> computeRankingStats(@Name("configuration") Map<String, Object> config) {
    return beginCall().runSummaryJob("stats", "rank", config);
  }

  @Procedure(name = "gssl.evaluate", mode = Mode.WRITE)
  @Description("Scores each method on the audit labels, or else by cross-validation.")
  public Stream<Evaluation> evaluateMethods(@Name("configuration") Map<String, Object> config) {
    return beginCall().evaluateMethods(config);
  }

  @Procedure(name = "gssl.explain", mode = Mode.WRITE)
  @Description("Returns the labeled nodes that influence a prediction, with shares and paths.")
  public Stream<AnswerReader.Influence> explainNode(
      @Name("node") Node node, @Name("configuration") Map<String, Object> config) {
    return beginCall().explainNode(node, config).readInfluences();
  }

  @Procedure(name = "gssl.suggest", mode = Mode.WRITE)
  @Description("Returns the nodes to label next, best first.")
  public Stream<AnswerReader.Suggestion> suggestNodes(
      @Name("configuration") Map<String, Object> config) {
    return beginCall().runInspectionJob("suggest", config).readSuggestions();
  }

  @Procedure(name = "gssl.sampleAuditNodes", mode = Mode.WRITE)
  @Description("Returns a random sample of the unlabeled targets, to label as an audit.")
  public Stream<AnswerReader.AuditNode> sampleAuditNodes(
      @Name("configuration") Map<String, Object> config) {
    return beginCall().runInspectionJob("sampleAuditNodes", config).readAuditNodes();
  }

  @Procedure(name = "gssl.suspects", mode = Mode.WRITE)
  @Description("Returns the labeled nodes whose class is likely wrong, most likely first.")
  public Stream<AnswerReader.Suspect> findSuspects(
      @Name("configuration") Map<String, Object> config) {
    return beginCall().runInspectionJob("suspects", config).readSuspects();
  }

  @Procedure(name = "gssl.submit", mode = Mode.WRITE)
  @Description("Queues a job that writes class probabilities, and returns immediately.")
  public Stream<JobStatus> submitJob(@Name("configuration") Map<String, Object> config) {
    return Stream.of(new JobStatus(beginCall().submitJob("write", null, config)));
  }

  @Procedure(name = "gssl.jobs", mode = Mode.READ)
  @Description("Lists the jobs, newest first, or the one with this id.")
  public Stream<JobStatus> listJobs(@Name(value = "jobId", defaultValue = "") String jobId) {
    return JobRepository.listJobs(transaction, jobId).map(JobStatus::new);
  }

  @Procedure(name = "gssl.cancel", mode = Mode.WRITE)
  @Description("Cancels a job. A running job stops before its next batch.")
  public Stream<JobStatus> cancelJob(@Name("jobId") String jobId) {
    return Stream.of(new JobStatus(beginCall().cancelJob(jobId)));
  }

  private ProcedureCall beginCall() {
    return new ProcedureCall(database, transaction, guard);
  }
}
