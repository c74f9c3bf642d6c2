name: tracerig
description: Judge a tracer against a local LLM provider's ledger, offline and with no key.
inputs:
  tracer:
    description: A shipped tracer's name or the path of a tracer's file, with @VERSION, @latest or @PATH if you like.
    required: true
  cases:
    description: The cases to run, separated by spaces. By default, all that apply to the tracer.
    default: ""
  known-failures:
    description: A file that `tracerig accept` wrote. By default, the one beside the tracer's file.
    default: ""
  jobs:
    description: How many cases to run at a time.
    default: "2"
  artifact:
    description: The name under which the report and its evidence are uploaded.
    default: tracerig
runs:
  using: composite
  steps:
    - name: Allow network namespaces without root
      run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      shell: bash
    - name: Judge the tracer
      run: '"$GITHUB_ACTION_PATH/ci/action.sh"'
      shell: bash
      env:
        TRACER: ${{ inputs.tracer }}
        CASES: ${{ inputs.cases }}
        KNOWN_FAILURES: ${{ inputs.known-failures }}
        JOBS: ${{ inputs.jobs }}
    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/tracerig-results
