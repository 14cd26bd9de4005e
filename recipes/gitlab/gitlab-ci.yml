# A merge request's check, and the gates in a merge train. Include it and template.yml, and take out
# what you do not want.
#
# The check starts a merge request pipeline, and GitLab then judges the merge request by that pipeline
# alone. So have your own jobs run in merge request pipelines too. Merge trains need Premium.

landgate:merge-request:
  extends: .landgate
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_EVENT_TYPE != "merge_train"
  script:
    # A fork's pipeline runs in the fork, and the merge request's ref is in the project that it targets.
    - test "$CI_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" || git remote set-url origin "$CI_MERGE_REQUEST_PROJECT_URL.git"
    # The pin keeps this pipeline from showing the verdict of another commit. In a merged-results
    # pipeline, CI_COMMIT_SHA is a merge and not the head.
    - head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
    - landgate vote "$CI_MERGE_REQUEST_IID@$head" --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" --dry-run

landgate:merge-train:
  extends: .landgate
  interruptible: true
  rules:
    - if: $CI_MERGE_REQUEST_EVENT_TYPE == "merge_train"
  script:
    - landgate tree-health "$CI_COMMIT_SHA" --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - landgate plan-suite "$CI_COMMIT_SHA" --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
