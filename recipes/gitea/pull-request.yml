# Judges the tree that a pull request would land. It holds no secret, so it is safe on forks.
# Copy it to .gitea/workflows/.
name: landgate
on: pull_request
permissions:
  contents: read
jobs:
  measure:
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
          # A private repository cannot be fetched without the job's token. For a fork, it is read-only.
          persist-credentials: ${{ github.event.repository.private }}
      - name: Judge the landing tree
        run: landgate vote "$CHANGE" --base "origin/$BASE" --dry-run
        env:
          CHANGE: ${{ github.event.pull_request.number }}@${{ github.event.pull_request.head.sha }}
          BASE: ${{ github.base_ref }}
