# Copy this to .gitlab-ci.yml, and set what is marked "yours". docs/ci.md has the project settings.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH   # results go to another branch, so recording them starts nothing

stages: [cpu, gpu, decide]

variables:
  HARNESS: .[cuda13]   # yours: what pip installs the harness from, such as kernel-harness[cuda13] @ git+https://...
  GPUS: h100,h200      # yours: the models of the matrix below. A decision without one of them fails
  GIT_DEPTH: "0"

default:
  image: python:3.12
  before_script:
    - python3 -m venv --clear "$CI_PROJECT_DIR.venv" && . "$CI_PROJECT_DIR.venv/bin/activate"
    - pip install "$HARNESS"
    - mkdir -p runs

.on_gpus:
  stage: gpu
  parallel:
    matrix:
      - GPU: [h100, h200]   # yours: tags of runners
  tags: [$GPU]
  timeout: 30m
  artifacts: {when: always, paths: [runs]}

# Most wrong kernels end here, before they cost GPU time. Exit 3 says that the change is right so far, and needs a GPU.
cpu:
  stage: cpu
  rules:
    - if: $CI_MERGE_REQUEST_IID
  script:
    - harness gate --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --device cpu --json runs/cpu.json || test $? = 3
  artifacts: {when: always, paths: [runs]}

gate:
  extends: .on_gpus
  rules:
    - if: $CI_MERGE_REQUEST_IID
  script:
    - harness gate --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --device cuda --json "runs/$GPU.json"
      --accept-from-env CI_MERGE_REQUEST_DESCRIPTION

decision:
  stage: decide
  rules:
    - if: $CI_MERGE_REQUEST_IID
      when: always
  script:
    - harness combine runs --gpus "$GPUS" --markdown comment.md --junit junit.xml || code=$?
    - if [ -n "$GITLAB_TOKEN" ]; then harness comment comment.md --number "$CI_MERGE_REQUEST_IID"; fi
    - exit "${code:-0}"
  artifacts: {when: always, paths: [comment.md], reports: {junit: junit.xml}}

measure:
  extends: .on_gpus
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - harness run --device cuda --no-record --json "runs/$GPU.json"

pages:
  stage: decide
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
  script:
    - harness record runs/*.json --branch results --push origin
    - git fetch origin results
    - git worktree add --force --detach "${RESULTS:=$(mktemp -d)}" FETCH_HEAD
    - harness publish --results "$RESULTS" --output public
  artifacts: {paths: [public]}
