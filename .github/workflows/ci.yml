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
      - uses: actions/checkout@v4
      - id: cases
        run: echo "matrix=$(python3 -m ci.matrix)" >> "$GITHUB_OUTPUT"

  project:
    name: ${{ matrix.session }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        session: [lint, types, tests, sanitizers, sabotage, package]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: ${{ matrix.session }}
      - run: ./nox -s "$SESSION"
        env:
          SESSION: ${{ matrix.session }}

  case:
    name: ${{ matrix.case }}
    needs: matrix
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.matrix.outputs.cases) }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: ${{ matrix.case }}
      - run: python3 -m ci.job "$CASE"
        env:
          CASE: ${{ matrix.case }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.case }}
          path: results/${{ matrix.case }}

  report:
    needs: [matrix, case]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
      - run: |
          read -ra cases <<< "$CASES"
          ./nox -s cli -- report results/results-* --out report --expect "${cases[@]}"
          cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
        env:
          CASES: ${{ join(fromJSON(needs.matrix.outputs.cases).include.*.case, ' ') }}
      - uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
