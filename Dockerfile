FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /src/
COPY memr3 /src/memr3
RUN pip install --no-cache-dir "/src[server,postgres]"
RUN useradd --home-dir /data --create-home memr3

# The home folder holds the downloaded models, and the store unless MEMR3_DB names another.
USER memr3
VOLUME /data
ENV MEMR3_DB=/data/memory.db
EXPOSE 8033
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8033/healthz')"]
CMD ["memr3", "serve", "--host", "0.0.0.0"]
