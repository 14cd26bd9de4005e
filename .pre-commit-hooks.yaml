- id: landgate
  name: landgate check
  description: Runs the guards and the suites on the tree that the pushed branch would land. It needs landgate on PATH.
  entry: recipes/pre-push
  language: script
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: 3.2.0
