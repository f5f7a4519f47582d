ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}

# Every job that uses an unreleased commit builds this, so it installs git and locked wheels, and compiles nothing.
# git brings Perl's library, which none of the commands that refbot runs needs.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* /usr/share/perl /usr/lib/*/perl /usr/share/doc/git*

COPY requirements/runtime.txt /opt/refbot/
COPY refbot /opt/refbot/refbot
RUN pip install --no-cache-dir --no-compile --no-deps --only-binary :all: --require-hashes \
      --disable-pip-version-check --root-user-action ignore --quiet --requirement /opt/refbot/runtime.txt \
 && echo /opt/refbot > "$(python -c 'import site; print(site.getsitepackages()[0])')/refbot.pth"

ENV REFBOT_CONTAINER=1
# With -I, no file of the pull request can shadow an import.
ENTRYPOINT ["python", "-I", "-m", "refbot"]
CMD ["ci"]
