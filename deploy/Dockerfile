# Build from the top of the repository: docker build -f deploy/Dockerfile -t rtmeta .
FROM python:3.14-slim
COPY pyproject.toml README.md /src/
COPY rtmeta /src/rtmeta
COPY models /src/models
RUN pip install --no-cache-dir '/src[server]' && rm -r /src && useradd --create-home --uid 10001 rtmeta
USER 10001
# Compile now, so that a container starts sooner.
RUN rtmeta warmup
# The server refuses this address without RTMETA_TOKEN.
ENV RTMETA_HOST=0.0.0.0
EXPOSE 8080
HEALTHCHECK --start-period=120s --timeout=3s CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(f\"http://127.0.0.1:{os.getenv('RTMETA_PORT', 8080)}/health\")"]
ENTRYPOINT ["rtmeta", "serve"]
