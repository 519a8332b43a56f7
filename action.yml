name: flux-crds diff
description: Comments on a pull request with its CRD changes, and the objects that they would prune, reject or delete
inputs:
  base:
    description: The Git ref that the pull request is to be merged into. The checkout is compared with their merge base
    default: ''
  old:
    description: In place of base, a checkout from before the change
    default: ''
  new:
    description: The checkout of the pull request. With base, otherwise the workspace
    default: ''
  path:
    description: The cluster's folder in both. Each path has a comment of its own
    default: ''
  args:
    description: Further arguments of flux-crds diff, one on each line
    default: ''
  fail-on:
    description: The results that fail the step, of refused, error, incomplete and changes
    default: refused error
  token:
    description: A token that may write pull requests. If empty, only the job's summary is written
    default: ${{ github.token }}
outputs:
  result:
    description: unchanged, changes, refused or error
    value: ${{ steps.diff.outputs.result }}
runs:
  using: composite
  steps:
    - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
      with:
        node-version: 24
        package-manager-cache: false
    - run: npm ci --ignore-scripts --include=dev --no-audit --no-fund && npm run --silent build
      shell: bash
      working-directory: ${{ github.action_path }}
    - id: diff
      run: node "$GITHUB_ACTION_PATH/action/main.mjs"
      shell: bash
      env:
        INPUT_BASE: ${{ inputs.base }}
        INPUT_OLD: ${{ inputs.old }}
        INPUT_NEW: ${{ inputs.new }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TOKEN: ${{ inputs.token }}
