# Lands what is admitted and passes, on runners that cannot make the sandbox of queue-sandbox.yml.
# The job that runs the changes' code does not hold GITLAB_TOKEN, and the two that do run none of it.
# Include it and template.yml, which says how to set the token and the schedule.

landgate:admit:
  extends: .landgate-with-token
  script:
    - command -v jq || { apt-get update -qq && apt-get install -qq jq; }
    # With `true` for a check, nothing of a change is run. A report with `effort` is a whole one.
    - landgate queue --json -- true >admitted.json || jq -e .effort admitted.json
    - jq -r '[.changes[] | select(.state != "waits") | if .id | test("^[0-9]+$") then .id + "@" + .head else .id end] | join(",")' admitted.json >admitted
  artifacts:
    paths: [admitted]

landgate:measure:
  extends: .landgate
  needs: ["landgate:admit"]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $LANDGATE_QUEUE
  script:
    # The next job lands what it can. This one fails if it cannot measure, or if the base is red.
    - grep -q . admitted || exit 0
    - landgate queue - --holds-ok --json <admitted >report.json || { cat report.json; exit 1; }
  artifacts:
    paths: [report.json]

landgate:land:
  extends: .landgate-landing
  needs: ["landgate:measure"]
  script:
    - test -e report.json || exit 0
    - landgate queue --land --holds-ok --report report.json
