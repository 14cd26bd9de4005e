# Measures each pull request in the sandbox, and approves it if it passes. Copy it to
# .github/workflows/. The job holds the token, so add no step that checks out the pull request.
#
# Keep LANDGATE_TOKEN in an environment called `landgate`, and let only the default branch deploy to
# it. A repository's secret could be read by a workflow on any writer's branch.
# A private repository on GitHub Free has no environments. There, make it the repository's secret all
# the same, and take out `environment`.
# It needs the `repo` scope, or write on Pull requests and read on Contents.
#
# To sign and share passes, put an SSH private key in that environment as LANDGATE_SSH_KEY. The token
# then needs write on Contents.
name: landgate vote
on: pull_request_target
concurrency:
  group: landgate-vote-${{ github.event.pull_request.number }}
  cancel-in-progress: true
permissions:
  contents: read
jobs:
  vote:
    # The base's policy says what a check may read, and any writer can edit that of another branch.
    if: github.base_ref == github.event.repository.default_branch
    runs-on: ubuntu-latest
    environment: landgate
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LANDGATE_TOKEN }}
      - name: Refuse a policy with a ci check
        run: |
          if grep -qE '\<ci\W*=' landgate.toml; then
            echo "A ci check would push a stranger's code to a branch, where it has the CI's secrets." >&2
            exit 2
          fi
      - uses: YOUR_ORG/landgate@COMMIT
        with:
          url: ARCHIVE_URL
          sha256: ARCHIVE_SHA256
          allow-sandbox: true
          args: vote ${{ github.event.pull_request.number }}@${{ github.event.pull_request.head.sha }} --sandbox
          signing-key: ${{ secrets.LANDGATE_SSH_KEY }}
        env:
          GH_TOKEN: ${{ secrets.LANDGATE_TOKEN }}
