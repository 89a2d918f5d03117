# From the project's root:  docker build -f deploy/Dockerfile -t metercast .
# For a GPU, add:           --build-arg TORCH=cuda
FROM python:3.14-slim

ARG TORCH=cpu
WORKDIR /opt/source
COPY constraints.txt ./
RUN python -m venv /opt/metercast
# PyPI's torch for Linux is the CUDA build, of several GB. PyTorch's own index has the CPU build.
RUN if [ "$TORCH" = cpu ]; then index="--index-url https://download.pytorch.org/whl/cpu"; else index=""; fi \
    && /opt/metercast/bin/pip install --no-cache-dir $index --constraint constraints.txt torch
COPY pyproject.toml README.md ./
COPY metercast ./metercast
RUN /opt/metercast/bin/pip install --no-cache-dir --constraint constraints.txt .
RUN useradd --system --uid 10001 --home-dir /var/lib/metercast metercast \
    && install -d -o metercast /var/lib/metercast

USER 10001
ENV PATH=/opt/metercast/bin:$PATH
WORKDIR /etc/metercast
VOLUME /var/lib/metercast
EXPOSE 9814
HEALTHCHECK --interval=60s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9814/healthz', timeout=5)"]
ENTRYPOINT ["metercast"]
CMD ["run"]
