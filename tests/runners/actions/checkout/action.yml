name: checkout
description: >-
  Stands in for actions/checkout. Like that, it leaves no origin/HEAD, and keeps the token as a header in the
  clone's config. It clones CLONE_URL, and checks out the event's ref.
inputs:
  fetch-depth:
    description: Only 0 is supported.
  token:
    description: The token that git logs in with.
    default: ${{ github.token }}
  persist-credentials:
    description: Whether git keeps the token.
    default: "true"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        DEPTH: ${{ inputs.fetch-depth }}
        TOKEN: ${{ inputs.token }}
        PERSIST: ${{ inputs.persist-credentials }}
      run: |
        test "$DEPTH" = 0
        git init -q -b unborn
        git remote add origin "$CLONE_URL"
        header=http.$GITHUB_SERVER_URL/.extraheader
        git config "$header" "AUTHORIZATION: basic $(printf %s "x-access-token:${TOKEN:?}" | base64 -w0)"
        git fetch -q origin '+refs/heads/*:refs/remotes/origin/*'
        case $GITHUB_REF in
        refs/pull/*) git fetch -q origin "${GITHUB_REF%/merge}/head" && git checkout -q FETCH_HEAD ;;
        *) git checkout -q -B "$GITHUB_REF_NAME" "origin/$GITHUB_REF_NAME" ;;
        esac
        [[ $PERSIST = true ]] || git config --unset "$header"
