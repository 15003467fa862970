name: nano
description: Run coding-agent tasks in a sandbox, or merge their shards, and keep the report.

inputs:
  command:
    description: "`run`, or `report` to merge shards."
    default: run
  args:
    description: >-
      Paths and flags, such as `tasks --replay`. Quotes group words; nothing is expanded.
    default: tasks
  out:
    description: The folder for results and reports.
    default: nano-results
  artifact:
    description: The name under which that folder is uploaded. Empty for no upload.
    default: nano-results
  version:
    description: The release to download, such as 0.1.0. By default this revision is built, and cached.
    default: ""
  sha256:
    description: The checksum that the release's archive must have. By default, that of its SHA256SUMS.
    default: ""
  binary:
    description: The path of a built nano, to use instead.
    default: ""
  cache:
    description: Whether cached setup steps and images are kept between jobs.
    default: "true"
  user-namespaces:
    description: >-
      Whether to lift AppArmor's restriction on user namespaces, for the whole host, with sudo.
      `auto` does so only on GitHub's own runners.
    default: auto

outputs:
  status:
    description: "nano's exit status: 0 passed, 1 FAIL, 2 ERROR."
    value: ${{ steps.nano.outputs.status }}

runs:
  using: composite
  steps:
    - if: inputs.binary == '' && inputs.version != ''
      shell: bash
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        INPUT_RELEASES: ${{ github.server_url }}/${{ github.action_repository || github.repository }}/releases/download
      run: exec "$GITHUB_ACTION_PATH/download"

    - id: source
      if: inputs.binary == '' && inputs.version == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../.."
        digest=$(find Cargo.* src -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=nano-${ImageOS:-linux}-$RUNNER_ARCH-${digest%% *}" >>"$GITHUB_OUTPUT"

    - id: cache
      if: inputs.binary == '' && inputs.version == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/nano
        key: ${{ steps.source.outputs.key }}

    - if: steps.source.outputs.key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      # Not the user's checkout, whose rust-toolchain.toml would choose the compiler.
      working-directory: ${{ runner.temp }}
      run: cargo install --locked --path "$GITHUB_ACTION_PATH/../.." --root "$RUNNER_TEMP/nano"

    # Saved now, since a cache's own last step is skipped when a task fails.
    - if: steps.source.outputs.key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/nano
        key: ${{ steps.source.outputs.key }}

    - if: inputs.command != 'report'
      shell: bash
      env:
        INPUT_USER_NAMESPACES: ${{ inputs.user-namespaces }}
      run: exec "$GITHUB_ACTION_PATH/user-namespaces"

    - id: key
      if: inputs.cache == 'true' && inputs.command != 'report' && env.NANO_CACHE_DIR == ''
      shell: bash
      env:
        INPUT_ARGS: ${{ inputs.args }}
      run: exec "$GITHUB_ACTION_PATH/cache" key >>"$GITHUB_OUTPUT"

    - id: restore
      if: steps.key.outputs.prefix != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.key.outputs.archive }}
        key: ${{ steps.key.outputs.prefix }}
        restore-keys: ${{ steps.key.outputs.prefix }}

    - if: steps.key.outputs.prefix != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/cache" unpack

    - id: nano
      shell: bash
      env:
        INPUT_BINARY: ${{ inputs.binary || format('{0}/nano/bin/nano', runner.temp) }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_CACHE_DIR: ${{ steps.key.outputs.prefix && format('{0}/nano-cache', runner.temp) }}
      run: exec "$GITHUB_ACTION_PATH/step"

    - if: always() && inputs.artifact != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
        if-no-files-found: ignore
        # A task's id is a path, and may start with a dot.
        include-hidden-files: true
        overwrite: true

    - id: pack
      if: always() && steps.key.outputs.prefix != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/cache" pack >>"$GITHUB_OUTPUT"

    # The digest names the entries, so a cache that gained and lost none is not saved again.
    - if: >-
        !cancelled() && steps.pack.outputs.digest != '' && steps.restore.outputs.cache-matched-key
        != format('{0}{1}', steps.key.outputs.prefix, steps.pack.outputs.digest)
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.key.outputs.archive }}
        key: ${{ steps.key.outputs.prefix }}${{ steps.pack.outputs.digest }}
