name: flux-crds diff
description: Comments on a pull request with its CRD changes, and the objects that they would prune, reject or delete
inputs:
  base:
    description: The Git ref with whose merge base the checkout is compared. Otherwise the pull request's base in origin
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
  source:
    description: Further Flux sources that are the checkout, one on each line, as NAME, NAMESPACE/NAME or NAME=FOLDER
    default: ''
  substitute:
    description: The postBuild variables that the checkout does not tell, one on each line, as NAME=VALUE
    default: ''
  kube-version:
    description: The Kubernetes version that templates see, and by which objects are validated
    default: ''
  api-versions:
    description: Further APIs that templates find in .Capabilities, one on each line
    default: ''
  offline:
    description: If true, no source of a Kustomization is fetched
    default: 'false'
  args:
    description: Further arguments of flux-crds diff, one on each line
    default: ''
  fail-on:
    description: The results that fail the step, of refused, error, incomplete and changes. The label flux-crds/accept lets a refusal pass, but no error
    default: refused error
  token:
    description: A token that may write pull requests. If it is empty or may not write, as for a fork, only the job's summary is written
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
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_SUBSTITUTE: ${{ inputs.substitute }}
        INPUT_KUBE_VERSION: ${{ inputs.kube-version }}
        INPUT_API_VERSIONS: ${{ inputs.api-versions }}
        INPUT_OFFLINE: ${{ inputs.offline }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TOKEN: ${{ inputs.token }}
