services:
  edgeinfer:
    build: .
    command: serve --config /data/farm.toml --listen 0.0.0.0:8642 --allow-host ${EDGEINFER_HOST:-localhost}
    restart: unless-stopped
    init: true
    # Time to see a pause through, and to tell of it.
    stop_grace_period: 30s
    ports:
      - "8642:8642"
    environment:
      EDGEINFER_PASSWORD: ${EDGEINFER_PASSWORD:?set EDGEINFER_PASSWORD to 8 or more characters, in a file called .env}
    volumes:
      - data:/data

volumes:
  data:
