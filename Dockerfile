# The default target is `worker`. The target `server` is Neo4j with the plugin.

FROM maven:3.10-eclipse-temurin-25 AS plugin
WORKDIR /plugin
COPY adapters/neo4j-plugin .
RUN mvn --batch-mode --quiet package

FROM neo4j:5.26-community AS server
COPY --from=plugin /plugin/target/gssl-neo4j-plugin.jar /var/lib/neo4j/plugins/

FROM python:3.15-slim-trixie AS worker
WORKDIR /app
COPY pyproject.toml hatch_build.py README.md ./
COPY gssl_graph gssl_graph
COPY adapters adapters
RUN python -m pip install --no-cache-dir .
# The compiled solver is cached in the home directory.
RUN useradd --create-home --uid 10001 gssl
USER 10001
ENTRYPOINT ["gssl", "neo4j", "worker"]
