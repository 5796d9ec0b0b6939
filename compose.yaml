# Neo4j with the gssl.* procedures, and a worker. See docs/neo4j.md.
services:
  neo4j:
    build:
      context: .
      target: server
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?choose a password of 8 or more characters, with no slash}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - data:/data
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/7687"]
      interval: 5s
      start_period: 3m
    restart: unless-stopped

  worker:
    build:
      context: .
      target: worker
    environment:
      NEO4J_URI: bolt://neo4j:7687
      NEO4J_USERNAME: neo4j
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:?choose a password of 8 or more characters, with no slash}
    depends_on:
      neo4j:
        condition: service_healthy
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  data:
