name: Latest vendor releases

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  TRACERIG_CLAUDE: latest
  TRACERIG_CLAUDE_ACP: latest
  TRACERIG_CODEX: latest
  TRACERIG_GEMINI: latest
  TRACERIG_KIMI: latest
  TRACERIG_OPENCODE: latest

jobs:
  case:
    name: ${{ matrix.case }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        case:
          - acp-task
          - canary-claude
          - canary-codex
          - canary-gemini
          - canary-kimi
          - canary-opencode
          - claude-code
          - claude-code-bedrock
          - codex-rustls
          - gemini-cli
          - hard-musl
          - opencode-bun
          - swarm-claude
          - tools-claude
          - tools-codex
          - tools-opencode
    steps:
      - uses: actions/checkout@v6
        with:
          # The job runs a release that nobody has looked at.
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          # The tools come from the pinned job's cache. Today's release is not worth keeping, nor safe to.
          cache: ${{ matrix.case }}
          save: "false"
      - run: python3 -m ci.job "$CASE"
        env:
          CASE: ${{ matrix.case }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.case }}
          path: results/${{ matrix.case }}

  report:
    needs: case
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: results
      - run: >-
          ./nox -s cli -- report results/results-* --out report --expect
          acp-task canary-claude canary-codex canary-gemini canary-kimi canary-opencode
          claude-code claude-code-bedrock codex-rustls gemini-cli hard-musl opencode-bun swarm-claude
          tools-claude tools-codex tools-opencode
      - run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
