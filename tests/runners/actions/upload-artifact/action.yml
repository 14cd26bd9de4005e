name: upload-artifact
description: Stands in for actions/upload-artifact. It keeps one file under the folder ARTIFACTS.
inputs:
  name:
    description: The artifact's name.
  path:
    description: The file to keep.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FROM: ${{ inputs.path }}
        TO: ${{ github.run_id }}/${{ inputs.name }}
      run: mkdir -p "$ARTIFACTS/$TO" && cp "$FROM" "$ARTIFACTS/$TO"
