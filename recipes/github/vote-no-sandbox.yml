# Votes from the report of pull-request.yml, on runners that cannot make the sandbox of
# vote-sandbox.yml. It runs none of the pull request's code. Copy it and pull-request.yml to
# .github/workflows/.
#
# Keep LANDGATE_TOKEN in an environment called `landgate`, and let only the default branch deploy to
# it. A repository's secret could be read by a workflow on any writer's branch.
# A private repository on GitHub Free has no environments. There, make it the repository's secret all
# the same, and take out `environment`.
# It needs the `repo` scope, or write on Pull requests and read on Contents.
name: landgate vote
on:
  workflow_run:
    workflows: [landgate]
    types: [completed]
permissions:
  actions: read
  contents: read
jobs:
  vote:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion == 'success'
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
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ARCHIVE_URL
          sha256: ARCHIVE_SHA256
      - name: Vote
        # The report is a stranger's. The pin keeps it from naming another pull request, and
        # landgate refuses any base but that pull request's own.
        run: |
          report=$RUNNER_TEMP/measured/report.json
          number=$(jq -r '.changes[0].id | tonumber' "$report")
          base=$(jq -r .base.ref "$report")
          landgate vote --report "$report" --base="$base" "$number@$HEAD"
        env:
          HEAD: ${{ github.event.workflow_run.head_sha }}
          GH_TOKEN: ${{ secrets.LANDGATE_TOKEN }}
