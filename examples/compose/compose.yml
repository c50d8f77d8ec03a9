# A server with PostgreSQL and a registry, and one agent. docs/guides/fleet-install.md has the steps.
name: ingot

x-ingot: &ingot
  # `docker build -t ingot .` in the repository makes it.
  image: ingot
  pull_policy: never

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?write POSTGRES_PASSWORD=... into .env}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [storage]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 3s
      start_period: 2m
    restart: unless-stopped

  registry:
    image: registry:3
    environment:
      # The server deletes what has expired.
      REGISTRY_STORAGE_DELETE_ENABLED: "true"
      REGISTRY_LOG_LEVEL: warn
    volumes: [registry:/var/lib/registry]
    networks: [storage]
    restart: unless-stopped

  # Makes a private authority and the server's certificate, the first time.
  certificates:
    <<: *ingot
    user: ingot
    entrypoint: [sh, -ec]
    command:
      - |
        [ -d /var/lib/ingot/tls/server ] ||
          ingot daemon certs /var/lib/ingot/tls server localhost 127.0.0.1 ${SERVER_NAME:-}
    volumes: [server:/var/lib/ingot]
    network_mode: none

  # Its volume holds admin-token and server/secrets.key, without which the database is of no use.
  server:
    <<: *ingot
    user: ingot
    command: [server, --tls-cert, /var/lib/ingot/tls/server/cert.pem, --tls-key, /var/lib/ingot/tls/server/key.pem]
    environment:
      INGOT_LISTEN: ":7420"
      INGOT_URL: https://${SERVER_NAME:-localhost}:7420
      INGOT_DATABASE: postgres://postgres@postgres/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
      INGOT_BLOBS: oci+http://registry:5000/ingot
      # For `docker compose exec server ingot admin ...`.
      INGOT_CA: /var/lib/ingot/tls/server/ca.pem
    ports: ["${SERVER_ADDRESS:-127.0.0.1}:7420:7420"]
    volumes: [server:/var/lib/ingot]
    networks: [default, storage]
    cap_drop: [ALL]
    depends_on:
      certificates: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
      registry: {condition: service_started}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --cacert, /var/lib/ingot/tls/server/ca.pem, "https://localhost:7420/healthz"]
      interval: 3s
      start_period: 2m
    restart: unless-stopped

  # Gives the agent the authority's certificate and a token, so that it never sees the server's volume.
  enrol:
    <<: *ingot
    entrypoint: [sh, -ec]
    command:
      - |
        cd /var/lib/ingot
        cp /server/tls/server/ca.pem .
        [ -s token ] ||
          ingot admin token create --pool default --server https://server:7420 --ca ca.pem --token-file /server/admin-token >token
    volumes: [server:/server:ro, agent:/var/lib/ingot]
    depends_on:
      server: {condition: service_healthy}

  agent:
    <<: *ingot
    command: [agent, --name, compose, --server, "https://server:7420", --ca, /var/lib/ingot/ca.pem, --token-file, /var/lib/ingot/token]
    # It runs containers of its own.
    privileged: true
    volumes: [agent:/var/lib/ingot]
    depends_on:
      enrol: {condition: service_completed_successfully}
    # Once it is told to stop, it finishes its jobs.
    stop_grace_period: 1h
    restart: unless-stopped

networks:
  # The registry asks for no password, so the agent and its jobs are not on this network.
  storage: {internal: true}

volumes:
  agent:
  postgres:
  registry:
  server:
