# Installs a pinned landgate for the jobs of the other files here. Include it from .gitlab-ci.yml, with
# those that you want. Set the variable LANDGATE_URL to a release's archive, and LANDGATE_SHA256 to its
# checksum. Neither may be protected, since a merge request's pipeline needs them.
#
# The jobs are in the stage `test`, and wait for no other. If your `stages` lack it, name one of yours in
# .gitlab-ci.yml. Do not name `.pre` or `.post`, since GitLab starts no pipeline for those alone.
#
#   .landgate:
#     stage: verify
#
# The queue runs on a schedule that sets the variable LANDGATE_QUEUE. Like any schedule, that one also
# runs your jobs, unless their first rule is `{ if: $LANDGATE_QUEUE, when: never }`.
#
# Make GITLAB_TOKEN a protected, masked variable whose scope is the environment `landgate`. Then
# only the jobs that extend `.landgate-with-token` or `.landgate-landing` hold it. A personal
# access token of an account that you make for the queue works on every plan. On GitLab.com, a project's
# or a group's token needs Premium.

.landgate:
  stage: test
  needs: []
  # A default cache or `after_script` would let a change's code reach the jobs that hold the token.
  inherit:
    default: [tags]
  # Any image with git and curl will do. Give the jobs that run checks one with your project's tools.
  image: buildpack-deps:scm
  variables:
    GIT_DEPTH: "0"
  before_script: &install
    - landgate=$(mktemp -d)
    - curl --fail --silent --show-error --location --globoff --retry 3 --output "$landgate/archive" --url "${LANDGATE_URL:?}"
    - echo "${LANDGATE_SHA256:?}  $landgate/archive" | sha256sum -c
    - tar -xzf "$landgate/archive" -C "$landgate" --strip-components 1
    - export PATH="$landgate/bin:$PATH"

.landgate-with-token:
  extends: .landgate
  variables:
    # These jobs must not start from a clone that a check has seen.
    GIT_STRATEGY: clone
  environment:
    name: landgate
    action: access
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $LANDGATE_QUEUE

.landgate-landing:
  extends: .landgate-with-token
  resource_group: landgate
  before_script:
    - *install
    - git config user.name landgate && git config user.email "$LANDGATE_EMAIL"
    # The runner rewrites the project's URL to hold the job's token, which cannot push. It leaves alone
    # a URL that names a user.
    - url="${CI_PROJECT_URL%%://*}://oauth2@${CI_PROJECT_URL#*://}.git"
    - git remote set-url origin "$url"
    # The empty helper discards the runner's. Ours reads the token from the environment, so no file holds it.
    - git config "credential.$url.helper" ''
    - git config --add "credential.$url.helper" '!f() { echo "password=$GITLAB_TOKEN"; }; f'
