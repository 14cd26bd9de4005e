name: download-artifact
description: Stands in for actions/download-artifact. It copies what was kept under the folder ARTIFACTS.
inputs:
  name:
    description: The artifact's name.
  path:
    description: The folder to put its file in.
  run-id:
    description: The run that uploaded it.
    default: ${{ github.run_id }}
  github-token:
    description: It is not used.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FROM: ${{ inputs.run-id }}/${{ inputs.name }}
        TO: ${{ inputs.path }}
      run: cp -r "$ARTIFACTS/$FROM" "$TO"
