# Starts the queue when a pull request may have become ready. Copy it to .github/workflows/, beside
# queue-sandbox.yml or queue-no-sandbox.yml, which run whenever this one has.
#
# A review runs the pull request's own copy of this file, so the queue cannot start on reviews itself.
# Give this workflow no secret, and no step that checks out the pull request.
name: landgate wake
on:
  pull_request_target:
    types: [labeled, synchronize, ready_for_review]
  pull_request_review:
    types: [submitted]
permissions: {}
jobs:
  wake:
    # Write your policy's label in place of `ready`. A job that is skipped costs no minutes.
    if: github.event.review.state == 'approved' || contains(github.event.pull_request.labels.*.name, 'ready')
    runs-on: ubuntu-latest
    steps:
      - run: echo "The queue starts next."
