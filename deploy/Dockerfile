# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY crux /source/crux
COPY blocks /source/blocks
COPY transports /source/transports
ARG EXTRAS=postgres,openai
RUN python -m venv /opt/crux && /opt/crux/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.13-slim
COPY --from=build /opt/crux /opt/crux
RUN useradd --create-home crux
USER crux
WORKDIR /home/crux
ENV PATH=/opt/crux/bin:$PATH
EXPOSE 8765
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/health', timeout=4)"]
ENTRYPOINT ["crux"]
CMD ["serve", "app.db", "--host", "0.0.0.0"]
