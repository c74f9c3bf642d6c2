name: Prepare the runner
description: Allow network namespaces without root, and restore tracerig's build cache.
inputs:
  cache:
    description: Which job's cache to restore.
    required: true
runs:
  using: composite
  steps:
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      shell: bash
    - uses: actions/cache@v4
      with:
        path: ~/.cache/tracerig
        key: builds-${{ inputs.cache }}-${{ hashFiles('workloads/**', 'locators/**') }}
