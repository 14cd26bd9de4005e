# Lands what is admitted and passes, in one job. The changes' code runs in the sandbox, which keeps
# the token from it. Copy it and queue-wake.yml to .github/workflows/.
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
jobs:
  land:
    if: github.event.workflow_run.conclusion != 'skipped'
    runs-on: ubuntu-latest
    environment: landgate
    steps:
      # To land as an app, set the variable LANDGATE_APP_ID, and keep the app's private key as
      # LANDGATE_APP_KEY in place of LANDGATE_TOKEN. This token ends after an hour.
      - uses: actions/create-github-app-token@v2
        id: app
        if: vars.LANDGATE_APP_ID != ''
        with:
          app-id: ${{ vars.LANDGATE_APP_ID }}
          private-key: ${{ secrets.LANDGATE_APP_KEY }}
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ steps.app.outputs.token || secrets.LANDGATE_TOKEN }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ARCHIVE_URL
          sha256: ARCHIVE_SHA256
          allow-sandbox: true
          args: queue --land --holds-ok --sandbox
          email: ${{ vars.LANDGATE_EMAIL }}
        env:
          GH_TOKEN: ${{ steps.app.outputs.token || secrets.LANDGATE_TOKEN }}
