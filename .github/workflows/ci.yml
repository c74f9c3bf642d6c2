name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  matrix:
    runs-on: ubuntu-24.04
    outputs:
      cases: ${{ steps.cases.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
      - id: cases
        run: |
          matrix=$(python3 -m ci.matrix)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  project:
    name: ${{ matrix.session }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        session: [lint, types, tests, sanitizers, sabotage, package]
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/prepare
        with:
          cache: ${{ matrix.session }}
      - run: ./nox -s "$SESSION"
        env:
          SESSION: ${{ matrix.session }}

  python:
    name: go-net-http on Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    env:
      PYTHON: python${{ matrix.python }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: ./.github/actions/prepare
        with:
          cache: python-${{ matrix.python }}
      - run: ./nox -s go-net-http -- --strict
      - name: Confirm that the session ran on that Python
        run: test "$(.nox/go-net-http/bin/python --version)" = "$("$PYTHON" --version)"
      - uses: actions/upload-artifact@v7
        if: ${{ failure() }}
        with:
          name: python-${{ matrix.python }}
          path: results/go-net-http

  case:
    name: ${{ matrix.case }}
    needs: matrix
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.matrix.outputs.cases) }}
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/prepare
        with:
          cache: ${{ matrix.case }}
      # tracerig does not provision xiaoO. Its cases run once these two repository variables name a build.
      - name: Fetch xiaoO
        if: ${{ startsWith(matrix.case, 'xiaoo-') && vars.XIAOO_URL != '' }}
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/xiaoo" "$XIAOO_URL"
          sha256sum --check --strict <<< "$XIAOO_SHA256  $RUNNER_TEMP/xiaoo"
          chmod +x "$RUNNER_TEMP/xiaoo"
          echo "XIAOO_BINARY=$RUNNER_TEMP/xiaoo" >> "$GITHUB_ENV"
        env:
          XIAOO_URL: ${{ vars.XIAOO_URL }}
          XIAOO_SHA256: ${{ vars.XIAOO_SHA256 }}
      - run: python3 -m ci.job "$CASE"
        env:
          CASE: ${{ matrix.case }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.case }}
          path: results/${{ matrix.case }}

  report:
    needs: [matrix, case]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: results
      - run: |
          read -ra cases <<< "$CASES"
          ./nox -s cli -- report results/results-* --out report --expect "${cases[@]}"
        env:
          CASES: ${{ join(fromJSON(needs.matrix.outputs.cases).include.*.case, ' ') }}
      - run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
