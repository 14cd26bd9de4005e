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
    - grep -q . admitted || exit 0
    - command -v jq || { apt-get update -qq && apt-get install -qq jq; }
    # The next job lands what it can. This one fails if it cannot measure, or if the base is red.
    - |
      landgate queue - --json <admitted >report.json ||
        jq 'if .effort then . else error("the queue could not measure") end
          | select(.plan == []).base.checks[] | select(.verdict != "pass")
          | error("on the base, \(.name): \(.reason)")' report.json
  artifacts:
    paths: [report.json]

landgate:land:
  extends: .landgate-landing
  needs: ["landgate:measure"]
  script:
    - test -e report.json || exit 0
    # The queue exits 1 for a change that fails, and 3 for one that conflicts. Neither is its own fault.
    - landgate queue --land --report report.json || case $? in 1 | 3) ;; *) exit 2 ;; esac
