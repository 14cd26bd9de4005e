name: landgate
description: Installs a pinned landgate, puts it on PATH, and runs it. It works on GitHub and on Gitea.
inputs:
  url:
    description: The address of a release's archive for the runner's platform.
    required: true
  sha256:
    description: That archive's SHA-256. Any other archive is refused before it is unpacked.
    required: true
  args:
    description: >-
      landgate's arguments, split at white space. No shell reads them, so quotes and `$` stay as they are.
      With none, landgate is only installed.
    default: ""
  report:
    description: A file to write the JSON report to, in place of the text in the log.
    default: ""
  email:
    description: The address to commit under, with the name `landgate`.
    default: ""
  signing-key:
    description: An SSH private key with no passphrase, to sign and share passes.
    default: ""
  allow-sandbox:
    description: >-
      With `true`, installs bubblewrap and slirp4netns if they are missing, and lifts Ubuntu's AppArmor rule against user
      namespaces until the machine restarts. Both take root or sudo.
    default: "false"

# An input reaches a script only through `env`, so that it is never read as code.
runs:
  using: composite
  steps:
    - name: Install landgate
      shell: bash
      env:
        URL: ${{ inputs.url }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        if [[ -z $URL || ! $SHA256 =~ ^[0-9a-f]{64}$ ]]; then
          echo "landgate is not pinned. Set url to a release's archive, and sha256 to the 64 digits in its .sha256 file." >&2
          exit 2
        fi
        folder=$(mktemp -d "$RUNNER_TEMP/landgate.XXXXXX")
        curl --fail --silent --show-error --location --globoff --retry 3 --output "$folder/archive" --url "$URL"
        # macOS has only the second of these.
        found=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$folder/archive")
        if [[ ${found%% *} != "$SHA256" ]]; then
          echo "The archive's SHA-256 is ${found%% *}, not $SHA256. Check that url and sha256 are of the same release and platform." >&2
          exit 2
        fi
        tar -xzf "$folder/archive" -C "$folder" --strip-components 1
        "$folder/bin/landgate" --version
        echo "$folder/bin" >>"$GITHUB_PATH"

    - name: Allow the sandbox
      shell: bash
      env:
        ALLOW: ${{ inputs.allow-sandbox }}
      run: |
        case $ALLOW in
        true) ;;
        false) exit 0 ;;
        *) echo "allow-sandbox is neither true nor false. Set it to one of them." >&2 && exit 2 ;;
        esac
        as_root() { if [[ $(id -u) = 0 ]]; then "$@"; else sudo "$@"; fi; }
        if ! command -v bwrap || ! command -v slirp4netns; then
          as_root apt-get update -qq
          as_root apt-get install -qq bubblewrap slirp4netns
        fi
        rule=kernel.apparmor_restrict_unprivileged_userns
        if [[ $(sysctl -n $rule 2>/dev/null) = 1 ]]; then as_root sysctl $rule=0; fi

    - name: Run landgate
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        REPORT: ${{ inputs.report }}
        ADDRESS: ${{ inputs.email }}
        SSH_KEY: ${{ inputs.signing-key }}
      run: |
        read -ra words <<<"${ARGS//[$'\r\n']/ }"
        if [[ ${#words[@]} = 0 ]]; then
          [[ -z $REPORT$ADDRESS$SSH_KEY ]] && exit 0
          echo "report, email and signing-key are for a command. Give one in args." >&2
          exit 2
        fi
        if [[ -n $ADDRESS ]]; then
          export GIT_{AUTHOR,COMMITTER}_NAME=landgate GIT_{AUTHOR,COMMITTER}_EMAIL="$ADDRESS"
        fi
        if [[ -n $SSH_KEY ]]; then
          LANDGATE_SIGNING_KEY=$(mktemp "$RUNNER_TEMP/signing-key.XXXXXX")
          export LANDGATE_SIGNING_KEY
          trap 'rm -f "$LANDGATE_SIGNING_KEY"' EXIT
          printenv SSH_KEY | tr -d '\r' >"$LANDGATE_SIGNING_KEY"
        fi
        unset SSH_KEY
        if [[ -n $REPORT ]]; then
          landgate --json "${words[@]}" >"$REPORT"
        else
          landgate "${words[@]}"
        fi
