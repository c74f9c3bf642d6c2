name: Latest tracer releases

on:
  schedule:
    - cron: "43 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tracer:
    name: ${{ matrix.tracer }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        tracer:
          - claude-code-otel
          - claude-tap
          - codex-otel
          - gemini-otel
          - langfuse
          - litellm
          - logfire
          - mitmproxy
          - mlflow
          - openinference
          - openlit
          - openllmetry
          - otel
          - vercel-ai
    steps:
      - uses: actions/checkout@v6
        with:
          # The job runs a release that nobody has looked at.
          persist-credentials: false
      # Its known failures are those of the pinned release, so red means that something has changed.
      - uses: ./
        with:
          tracer: ${{ matrix.tracer }}@latest
          artifact: results-${{ matrix.tracer }}

  report:
    needs: tracer
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: results
      - run: ./nox -s cli -- report results/results-* --out results
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: results
