FROM python:3.11-slim-bookworm

COPY packaging/requirements.txt /tmp/
RUN pip install --no-cache-dir -r /tmp/requirements.txt
COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source && rm -r /tmp/source

# The farm's file, the history and the compiled kernels all go in the one volume.
RUN useradd --uid 1000 --home-dir /data --create-home edgeinfer
USER edgeinfer
ENV XDG_STATE_HOME=/data/state NUMBA_CACHE_DIR=/data/cache
WORKDIR /data
VOLUME /data

EXPOSE 8642
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8642/assets/app.js')"]
ENTRYPOINT ["edgeinfer"]
CMD ["serve", "--config", "/data/farm.toml", "--listen", "0.0.0.0:8642"]
