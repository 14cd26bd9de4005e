# A merge request's check, the gates in a merge train, and a scheduled queue. Include it from
# .gitlab-ci.yml, and take out what you do not want.
#
# Make GITLAB_TOKEN a protected, masked variable whose scope is the environment `landgate`. Then
# only the two jobs that name that environment hold it, and they run none of the changes' code.

.landgate:
  image: rust:1
  variables:
    GIT_DEPTH: "0"
  before_script:
    - apt-get update -qq && apt-get install -qq jq
    # Outside the checkout, whose rust-toolchain.toml would choose the compiler.
    - (cd / && cargo install --locked --git "$LANDGATE_GIT" --rev "$LANDGATE_REV" landgate)

.landgate-with-token:
  extends: .landgate
  variables:
    # These jobs must not start from a clone that a check has seen.
    GIT_STRATEGY: clone
  environment:
    name: landgate
    action: access
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"

landgate:merge-request:
  extends: .landgate
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_EVENT_TYPE != "merge_train"
  script:
    # A fork's pipeline runs in the fork, and the merge request's ref is in the project that it targets.
    - test "$CI_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" || git remote set-url origin "$CI_MERGE_REQUEST_PROJECT_URL.git"
    - landgate vote "$CI_MERGE_REQUEST_IID" --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" --dry-run

landgate:merge-train:
  extends: .landgate
  rules:
    - if: $CI_MERGE_REQUEST_EVENT_TYPE == "merge_train"
  script:
    - landgate tree-health "$CI_COMMIT_SHA" --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - landgate plan-suite "$CI_COMMIT_SHA" --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"

landgate:admit:
  extends: .landgate-with-token
  script:
    # With `true` for a check, nothing of a change is run. A report with `effort` is a whole one.
    - landgate queue --json -- true >admitted.json || jq -e .effort admitted.json
    - jq -r '[.changes[] | select(.state != "waits") | .id + "@" + .head] | join(",")' admitted.json >admitted
  artifacts:
    paths: [admitted]

landgate:measure:
  extends: .landgate
  needs: ["landgate:admit"]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    # The next job lands what it can, and exits with what holds back the rest.
    - if grep -q . admitted; then landgate queue - --json <admitted >report.json || true; fi
  artifacts:
    paths: [report.json]

landgate:land:
  extends: .landgate-with-token
  needs: ["landgate:measure"]
  resource_group: landgate
  script:
    - test -e report.json || exit 0
    - git config user.name landgate && git config user.email "$LANDGATE_EMAIL"
    # The job's own token cannot push. The helper reads ours from the environment, so no file holds it.
    - git remote set-url origin "$CI_PROJECT_URL.git"
    - git config credential.helper '!f() { echo username=landgate; echo "password=$GITLAB_TOKEN"; }; f'
    - landgate queue --land --report report.json
