name: Prepare the runner
description: Allow network namespaces without root, and restore tracerig's build cache.
inputs:
  cache:
    description: Which job's cache to restore.
    required: true
  save:
    description: Whether to save the cache when the job ends.
    default: "true"
runs:
  using: composite
  steps:
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      shell: bash
    # A cache is never saved again under a key that hit, so the key holds all that makes tracerig rebuild.
    # Another image has other compilers, and starts from nothing, which also sheds the builds that are stale.
    - id: cache
      run: |
        prefix="builds-$NAME-$ImageOS-$ImageVersion-"
        echo "prefix=$prefix" >> "$GITHUB_OUTPUT"
        echo "key=$prefix$SOURCES" >> "$GITHUB_OUTPUT"
      shell: bash
      env:
        NAME: ${{ inputs.cache }}
        SOURCES: ${{ hashFiles('cases/**', 'workloads/**', 'locators/**', 'src/tracerig/toolchains/**', 'src/tracerig/tracers/**') }}
    - uses: actions/cache@v5
      if: ${{ inputs.save == 'true' }}
      with:
        path: ~/.cache/tracerig
        key: ${{ steps.cache.outputs.key }}
        restore-keys: ${{ steps.cache.outputs.prefix }}
    - uses: actions/cache/restore@v5
      if: ${{ inputs.save != 'true' }}
      with:
        path: ~/.cache/tracerig
        key: ${{ steps.cache.outputs.key }}
        restore-keys: ${{ steps.cache.outputs.prefix }}
