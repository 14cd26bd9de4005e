# Lands what is admitted and passes, in one job. The changes' code runs in the sandbox, which keeps
# the token from it. Include it and template.yml, which says how to set the token and the schedule.
#
# An ordinary container cannot make a sandbox. GitLab.com's Linux runners are privileged, so they can.
# One of your own needs `privileged = true` under `[runners.docker]`. That gives any job control of
# its machine, so make it a protected runner, and choose it here with `tags`.

landgate:queue:
  extends: .landgate-landing
  script:
    - command -v bwrap || { apt-get update -qq && apt-get install -qq bubblewrap slirp4netns; }
    - landgate queue --land --holds-ok --sandbox
