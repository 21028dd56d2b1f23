# An example GitHub Actions workflow. Copy it to .github/workflows/, store the secret key's file as
# the secret RELEASE_KEY and its password as RELEASE_KEY_PASSWORD, and commit the public key as
# release.pub. Pushing a tag such as daemon-v1.2.3 then publishes that release.
name: release

on:
  push:
    tags: ["daemon-v*"]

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

      - name: Build
        run: |
          version=${GITHUB_REF_NAME#daemon-v}
          echo "MANIFEST=dist/$version.manifest.json" >> "$GITHUB_ENV"
          DUCK_REVISION=$(git rev-parse --short HEAD)
          SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
          export DUCK_REVISION SOURCE_DATE_EPOCH
          ./dev robotctl release build --version "$version" --arch aarch64 --python 3.13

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
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
