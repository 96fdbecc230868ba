# The gateway for a server of your own: see docs/guides/self-hosting.md. BASE is any Debian image with Node 22.19 or later and npm.
ARG BASE=docker.io/library/node:24-bookworm-slim
FROM ${BASE}

USER root
# workerd checks the certificates of the services that it calls against the system's.
RUN test -f /etc/ssl/certs/ca-certificates.crt || \
    (apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*)

WORKDIR /opt/tollgate
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund --cache /tmp/npm && rm -rf /tmp/npm /tmp/node-compile-cache
COPY . ./
RUN ln -s /opt/tollgate/bin/tollgate.js /usr/local/bin/tollgate \
    && useradd --uid 10001 --create-home tollgate \
    && install -d -m 700 -o tollgate /var/lib/tollgate

USER 10001
WORKDIR /etc/tollgate
VOLUME /var/lib/tollgate
EXPOSE 8787
ENTRYPOINT ["tollgate"]
CMD ["serve", "/etc/tollgate", "--host", "0.0.0.0", "--state", "/var/lib/tollgate"]
