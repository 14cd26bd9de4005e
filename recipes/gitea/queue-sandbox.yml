# Lands what is admitted and passes, in one job. The changes' code runs in the sandbox, which keeps
# the token from it. Copy it to .gitea/workflows/.
#
# An ordinary container cannot make a sandbox. The runner needs `container.privileged: true` in its
# config.yaml, or a label in host mode on a machine that has bubblewrap and allows it. Either gives
# any job control of that machine, and a fork's workflow can name any label. So where those run, use
# a machine that is thrown away after each job.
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
  land:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LANDGATE_TOKEN }}
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ${{ vars.LANDGATE_URL }}
          sha256: ${{ vars.LANDGATE_SHA256 }}
          allow-sandbox: true
          args: queue --land --holds-ok --sandbox
          email: ${{ vars.LANDGATE_EMAIL }}
        env:
          GITEA_URL: ${{ github.server_url }}
          GITEA_TOKEN: ${{ secrets.LANDGATE_TOKEN }}
