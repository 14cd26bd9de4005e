# Lands what is admitted and passes, on runners that cannot make the sandbox of queue-sandbox.yml.
# The job that runs the changes' code holds no secret, and the two that hold one run none of it.
# Copy it and queue-wake.yml to .github/workflows/.
#
# Keep LANDGATE_TOKEN in an environment called `landgate`, and let only the default branch deploy to
# it. A repository's secret could be read by a workflow on any writer's branch.
# A private repository on GitHub Free has no environments. There, make it the repository's secret all
# the same, and take out `environment`.
#
# A classic token needs the scopes `repo` and `workflow`. Any other needs these permissions:
#   Contents: write          to merge or push
#   Pull requests: write     to comment, retarget and close
#   Commit statuses: write   to set the `landgate` status
#   Workflows: write         to land a workflow's edit
#   Checks, Actions: read    to read required checks (a fine-grained token cannot have Checks)
name: landgate queue
on:
  # Each of these runs the default branch's copy of this file, and never a pull request's.
  workflow_run:
    # Add each workflow that the base requires, so that a pull request lands as soon as they pass.
    workflows: [landgate wake]
    types: [completed]
  schedule:
    - cron: "17 */4 * * *"
  workflow_dispatch:
concurrency:
  # A new run cancels the one that waits in its group, so a run with nothing to do has its own.
  group: ${{ github.event.workflow_run.conclusion == 'skipped' && github.run_id || 'landgate-queue' }}
permissions:
  contents: read
env:
  LANDGATE_URL: ARCHIVE_URL
  LANDGATE_SHA256: ARCHIVE_SHA256
jobs:
  admit:
    if: github.event.workflow_run.conclusion != 'skipped'
    runs-on: ubuntu-latest
    environment: landgate
    outputs:
      changes: ${{ steps.admit.outputs.changes }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LANDGATE_TOKEN }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ env.LANDGATE_URL }}
          sha256: ${{ env.LANDGATE_SHA256 }}
      - name: List what is admitted
        id: admit
        # With `true` for a check, nothing of a change is run. A report with `effort` is a whole one.
        run: |
          landgate queue --json -- true >"$RUNNER_TEMP/admitted.json" ||
            jq -e .effort "$RUNNER_TEMP/admitted.json"
          changes=$(jq -r '[.changes[] | select(.state != "waits") | if .id | test("^[0-9]+$") then .id + "@" + .head else .id end] | join(",")' "$RUNNER_TEMP/admitted.json")
          echo "changes=$changes" >>"$GITHUB_OUTPUT"
        env:
          GH_TOKEN: ${{ secrets.LANDGATE_TOKEN }}

  measure:
    needs: admit
    if: needs.admit.outputs.changes != ''
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          # A private repository cannot be fetched without the job's own, read-only, token.
          persist-credentials: ${{ github.event.repository.private }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ env.LANDGATE_URL }}
          sha256: ${{ env.LANDGATE_SHA256 }}
      - name: Find what can land together
        # The next job lands what it can. This one fails if it cannot measure, or if the base is red.
        run: |
          landgate queue "$CHANGES" --holds-ok --json >"$RUNNER_TEMP/report.json" ||
            { cat "$RUNNER_TEMP/report.json"; exit 1; }
        env:
          CHANGES: ${{ needs.admit.outputs.changes }}
      - uses: actions/upload-artifact@v4
        with:
          name: landgate-report
          path: ${{ runner.temp }}/report.json

  land:
    needs: measure
    runs-on: ubuntu-latest
    environment: landgate
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LANDGATE_TOKEN }}
      - uses: actions/download-artifact@v4
        with:
          name: landgate-report
          path: ${{ runner.temp }}/measured
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ env.LANDGATE_URL }}
          sha256: ${{ env.LANDGATE_SHA256 }}
          args: queue --land --holds-ok --report ${{ runner.temp }}/measured/report.json
          email: ${{ vars.LANDGATE_EMAIL }}
        env:
          GH_TOKEN: ${{ secrets.LANDGATE_TOKEN }}
