name: create-github-app-token
description: Stands in for actions/create-github-app-token. It takes a key of the form `ID:TOKEN`.
inputs:
  app-id:
    description: The app's id.
  private-key:
    description: The app's key.
outputs:
  token:
    description: The token.
    value: ${{ steps.mint.outputs.token }}
runs:
  using: composite
  steps:
    - id: mint
      shell: bash
      env:
        ID: ${{ inputs.app-id }}
        KEY: ${{ inputs.private-key }}
      run: |
        test "${KEY%%:*}" = "${ID:?}"
        echo "token=${KEY#*:}" >>"$GITHUB_OUTPUT"
