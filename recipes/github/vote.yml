# Votes from the report of pull-request.yml, and runs none of the pull request's code.
# Copy both to .github/workflows/.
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
    steps:
      # Before the checkout, whose rust-toolchain.toml would choose the compiler.
      - name: Install landgate
        run: cargo install --locked --git "$SOURCE" --rev "$REVISION" landgate
        env:
          SOURCE: ${{ vars.LANDGATE_GIT }}
          REVISION: ${{ vars.LANDGATE_REV }}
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
