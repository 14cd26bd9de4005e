# Lands what is admitted and passes, on runners that cannot make the sandbox of queue-sandbox.yml.
# The job that runs the changes' code does not hold LANDGATE_TOKEN, and the two that do run none of
# it. Copy it to .gitea/workflows/.
#
# Gitea 1.25 ignores `permissions`, and gives every job here a token that can push. Protect the
# base branch, and allow pushes from LANDGATE_TOKEN's account alone.
name: landgate queue
on:
  schedule:
    - cron: "*/15 * * * *"
  workflow_dispatch:
concurrency:
  group: landgate-queue
permissions:
  contents: read
jobs:
  admit:
    runs-on: ubuntu-latest
    outputs:
      changes: ${{ steps.admit.outputs.changes }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LANDGATE_TOKEN }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ vars.LANDGATE_URL }}
          sha256: ${{ vars.LANDGATE_SHA256 }}
      - name: List what is admitted
        id: admit
        # With `true` for a check, nothing of a change is run. A report with `effort` is a whole one.
        run: |
          landgate queue --json -- true >"$RUNNER_TEMP/admitted.json" ||
            jq -e .effort "$RUNNER_TEMP/admitted.json"
          changes=$(jq -r '[.changes[] | select(.state != "waits") | if .id | test("^[0-9]+$") then .id + "@" + .head else .id end] | join(",")' "$RUNNER_TEMP/admitted.json")
          echo "changes=$changes" >>"$GITHUB_OUTPUT"
        env:
          GITEA_URL: ${{ github.server_url }}
          GITEA_TOKEN: ${{ secrets.LANDGATE_TOKEN }}

  measure:
    needs: admit
    if: needs.admit.outputs.changes != ''
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          # The job's own token may be able to push, so a private repository needs one that cannot.
          token: ${{ secrets.LANDGATE_READ_TOKEN || github.token }}
          persist-credentials: ${{ secrets.LANDGATE_READ_TOKEN != '' }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ vars.LANDGATE_URL }}
          sha256: ${{ vars.LANDGATE_SHA256 }}
      - name: Find what can land together
        # The next job lands what it can. This one fails if it cannot measure, or if the base is red.
        run: |
          landgate queue "$CHANGES" --holds-ok --json >"$RUNNER_TEMP/report.json" ||
            { cat "$RUNNER_TEMP/report.json"; exit 1; }
        env:
          CHANGES: ${{ needs.admit.outputs.changes }}
      - uses: actions/upload-artifact@v3
        with:
          name: landgate-report
          path: ${{ runner.temp }}/report.json

  land:
    needs: measure
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LANDGATE_TOKEN }}
      - uses: actions/download-artifact@v3
        with:
          name: landgate-report
          path: ${{ runner.temp }}/measured
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ vars.LANDGATE_URL }}
          sha256: ${{ vars.LANDGATE_SHA256 }}
          args: queue --land --holds-ok --report ${{ runner.temp }}/measured/report.json
          email: ${{ vars.LANDGATE_EMAIL }}
        env:
          GITEA_URL: ${{ github.server_url }}
          GITEA_TOKEN: ${{ secrets.LANDGATE_TOKEN }}
