# Any Debian image with `deno` on its PATH will do.
ARG BASE=docker.io/denoland/deno:debian-2.9.6

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN deno task pack && tar -xzf dist/*.tgz -C /opt

FROM ${BASE} AS runtime
# As process 1, tini passes signals on and reaps whatever a dead worker has left.
RUN apt-get update \
  && apt-get install -y --no-install-recommends tini \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 10001 --user-group --create-home warren \
  && install -d -o warren -g warren /app /app/functions /app/.warren /var/cache/warren \
  && ln -s /opt/warren/bin/warren /usr/local/bin/warren
COPY --from=build /opt/package /opt/warren
ENV DENO_DIR=/var/cache/warren \
  DENO_NO_UPDATE_CHECK=1 \
  WARREN_ADMIN_HOST=0.0.0.0 \
  WARREN_ADMIN_PORT=7070 \
  WARREN_HTTP_HOST=0.0.0.0
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /app
VOLUME /app/.warren
EXPOSE 7070 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["deno", "eval", "--no-config", \
  "Deno.exit((await fetch(`http://127.0.0.1:${Deno.env.get('WARREN_ADMIN_PORT')}/healthz`)).ok ? 0 : 1)"]
ENTRYPOINT ["/usr/bin/tini", "--", "warren"]
CMD ["start", "--no-watch"]

# The examples, for compose.yaml. An image of your own functions takes the same lines.
FROM runtime AS examples
COPY --chown=warren:warren deno.json deno.lock ./
COPY --chown=warren:warren functions functions
# Loads each function, which caches what it imports, so that the image starts offline.
RUN warren check

FROM runtime
