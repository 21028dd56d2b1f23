# An example GitHub Actions workflow. Copy it to .github/workflows/, store the secret key's file as
# the secret RELEASE_KEY and its password as RELEASE_KEY_PASSWORD, and commit the public key as
# release.pub. Pushing a tag such as daemon-v1.2.3 then publishes that release, and a tag such as
# daemon-staging-v1.2.3 publishes a candidate, which only `robotctl update apply --staging` takes.
# Robots below the version in the repository's variable MIN_SUPPORTED install a release unasked.
name: release

on:
  push:
    tags: ["daemon-v*", "daemon-staging-v*"]

permissions:
  contents: write

jobs:
  publish:
    runs-on: ubuntu-latest
    environment: release
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"

      - name: Install the tool that fetches the release's Python
        run: sudo apt-get update && sudo apt-get install -y mmdebstrap debian-archive-keyring

      - name: Build
        env:
          MIN_SUPPORTED: ${{ vars.MIN_SUPPORTED }}
        run: |
          version=${GITHUB_REF_NAME#*-v}
          echo "MANIFEST=dist/$version.manifest.json" >> "$GITHUB_ENV"
          DUCK_REVISION=$(git rev-parse --short HEAD)
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
          export DUCK_REVISION SOURCE_DATE_EPOCH
          ./dev robotctl release build --version "$version" --arch aarch64 \
            ${MIN_SUPPORTED:+--min-supported "$MIN_SUPPORTED"}

      - name: Sign
        env:
          RELEASE_KEY: ${{ secrets.RELEASE_KEY }}
          DUCK_KEY_PASSWORD: ${{ secrets.RELEASE_KEY_PASSWORD }}
        run: |
          printenv RELEASE_KEY | ./dev robotctl release sign "$MANIFEST" --key /dev/stdin
          ./dev robotctl release verify "$MANIFEST" --key release.pub

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          case $GITHUB_REF_NAME in daemon-*-*) prerelease=true ;; *) prerelease=false ;; esac
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            --prerelease="$prerelease" dist/*
