#!/bin/sh
# Installs the first signed release on a board. updaterd installs all later ones.
# Running it again repairs what is missing, and keeps the board's settings and its live release.
#
# This script checks the release. The release's own setup/installer/robot-setup does the rest.
set -eu
umask 022

usage() {
    cat << 'TEXT'
usage: sudo ./install.sh --key NAME.pub [OPTIONS] VERSION.manifest.json
       sudo ./install.sh --uninstall [--dry-run]
  --key FILE           trust this key; repeat it to add spares
  --sha256 HASH        for a board without minisign: what "robotctl release verify" printed
  --github OWNER/REPO  look for updates in this repository's releases
  --url URL            look for updates in this HTTP folder
  --user NAME          let this user drive and administer (default: whoever ran sudo)
  --persist            on the maker's read-only image: start at every boot, not just until the next
  --dry-run            check and say what would be done, and change nothing
  --uninstall          delete ducktroupe with its data, and put back what was there before
TEXT
}

die() {
    printf 'install: %s\n' "$*" >&2
    exit 1
}

matches() { [ "$(printf '%s\n' "$1" | grep -Ex -- "$2")" = "$1" ] && [ -n "$1" ]; }

# Copies a public key in the form that updaterd reads, whatever an editor has done to the file.
add_key() {
    [ -f "$1" ] || die "$1: no such key file"
    name=$(basename "$1" .pub).pub
    key=$(grep -Eo '(^|[[:space:]])RW[A-Za-z0-9+/]{54}([[:space:]]|$)' -- "$1" | tr -d '[:space:]')
    [ ${#key} = 56 ] || die "$1 is not a minisign public key, such as NAME.pub"
    [ ! -e "$KEYS/$name" ] || grep -qF "$key" "$KEYS/$name" ||
        die "another key is already called $name: rename $1"
    printf 'untrusted comment: ducktroupe release key\n%s\n' "$key" > "$KEYS/$name"
}

require_files() {
    for file; do
        [ -f "$file" ] || die "$file is missing: copy every file of the signed release"
    done
}

sha256_of() { sha256sum < "$1" | cut -d ' ' -f 1; }

# With --sha256, the owner's computer has checked the signature, and the hash names what it checked.
verify_manifest() {
    require_files "$MANIFEST" "$MANIFEST.minisig"
    if [ -n "$sha256" ]; then
        [ "$(sha256_of "$MANIFEST")" = "$sha256" ] ||
            die "$MANIFEST is damaged, or is not the file that --sha256 names"
        return
    fi
    command -v minisign > /dev/null ||
        die 'minisign is missing: install it, or run "robotctl release verify" on your computer' \
            'and give the --sha256 that it prints'
    for key in "$KEYS"/*; do
        minisign -V -H -q -p "$key" -m "$MANIFEST" 2> /dev/null && return
    done
    die "$MANIFEST is damaged, or was not signed by a key that --key names"
}

verify_part() {
    require_files "$1"
    grep -q "\"sha256\": *\"$(sha256_of "$1")\"" "$MANIFEST" ||
        die "$1 is not the file that the manifest names"
}

# Prints a string member of the manifest. The first match is always the top-level one.
field() {
    grep -o "\"$1\": *\"[^\"]*\"" "$MANIFEST" | head -n 1 | cut -d '"' -f 4
}

check_release() {
    verify_manifest
    VERSION=$(field version)
    ARTIFACT=$(dirname "$MANIFEST")/$(basename "$(field url)")
    if [ "$(field channel)" != daemon ] || ! matches "$VERSION" '[0-9][0-9A-Za-z.+-]*'; then
        die "$MANIFEST is not the manifest of a daemon release"
    fi
    [ "$(field platform)" = "linux-$(uname -m)" ] ||
        die "this release is for $(field platform): build one with --arch $(uname -m)"
    require_files "$ARTIFACT"
    [ "$(sha256_of "$ARTIFACT")" = "$(field sha256)" ] ||
        die "$ARTIFACT is not the file that the manifest names"
}

# Sets ZSTD to a command that runs zstd. A release that carries Python carries that too.
find_zstd() {
    if [ -n "$(field python_abi)" ]; then
        for program in "python3.$(field python_abi | cut -c 10-)" zstd; do
            command -v "$program" > /dev/null ||
                die "this release needs $program: install it, or build a release with --python 3.13"
        done
        ZSTD=zstd
    else
        unpacker=$(dirname "$MANIFEST")/daemon-$VERSION.zstd.tar.gz
        verify_part "$unpacker"
        tar -xzf - -C "$SCRATCH" < "$unpacker"
        libraries=$SCRATCH/runtime/lib
        ZSTD="$libraries/ld.so --library-path $libraries $SCRATCH/runtime/libexec/zstd"
    fi
}

# The maker's image counts even when it is writable, because an OS update replaces its root.
is_image() {
    grep -Eqs '^ID="?microduck"?$' /etc/os-release ||
        awk '$2 == "/" { options = $4 } END { exit options !~ /^ro(,|$)/ }' /proc/mounts
}

SCRATCH=$(mktemp -d /tmp/install.XXXXXX)
trap 'rm -rf "$SCRATCH"' EXIT
trap 'exit 1' HUP INT TERM
KEYS=$SCRATCH/keys
mkdir "$KEYS"
MANIFEST='' SOURCE='' ADMIN=${SUDO_USER:-} DRY_RUN=false PERSIST=false sha256='' uninstall=false
while [ $# -gt 0 ]; do
    case $1 in
    --key | --sha256 | --github | --url | --user) [ $# -gt 1 ] || die "$1 needs a value" ;;
    esac
    case $1 in
    -h | --help) usage && exit ;;
    --dry-run) DRY_RUN=true ;;
    --persist) PERSIST=true ;;
    --uninstall) uninstall=true ;;
    --key)
        add_key "$2"
        shift
        ;;
    --user) ADMIN=$2 && shift ;;
    --sha256)
        matches "$2" '[0-9a-f]{64}' || die "--sha256 takes 64 hexadecimal digits, in lower case"
        sha256=$2 && shift
        ;;
    --github)
        matches "$2" '[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+' || die "--github takes OWNER/REPO"
        SOURCE=$(printf 'type = "github_releases"\nrepo = "%s"' "$2") && shift
        ;;
    --url)
        matches "$2" 'https?://[A-Za-z0-9._~:/%+-]+' || die "--url takes a plain http(s) address"
        SOURCE=$(printf 'type = "http"\nurl = "%s"' "$2") && shift
        ;;
    -*) usage >&2 && exit 2 ;;
    *)
        [ -z "$MANIFEST" ] || die "name one manifest, not both $MANIFEST and $1"
        MANIFEST=$1
        ;;
    esac
    shift
done

if is_image; then
    LAYOUT=image RECORD=/var/lib/robot/ducktroupe
else
    LAYOUT=writable RECORD=/var/lib/ducktroupe
fi
if $uninstall; then
    [ -z "$MANIFEST" ] || die "--uninstall takes no manifest"
    setup=$RECORD/installer/robot-setup
    if [ ! -x $setup ]; then
        [ ! -e /etc/systemd/system/ducktroupe.service ] ||
            echo "ducktroupe.service is left in /etc/systemd/system, and does nothing." >&2
        die "nothing to uninstall: $RECORD has no record of what this board had before"
    fi
    action=uninstall
else
    if [ -z "$MANIFEST" ] || [ -z "$(ls "$KEYS")" ]; then
        usage >&2
        exit 2
    fi
    [ -z "$ADMIN" ] || id -- "$ADMIN" > /dev/null 2>&1 || die "there is no user called $ADMIN"
    check_release
    find_zstd
    $ZSTD -dc < "$ARTIFACT" | tar -xf - -C "$SCRATCH" setup || die "cannot unpack $ARTIFACT"
    setup=$SCRATCH/setup/installer/robot-setup
    [ -x "$setup" ] || die "$VERSION is older than this script: use the install.sh of its own source"
    action=install
fi
$DRY_RUN || [ "$(id -u)" = 0 ] || die "run it with sudo"
[ -d /run/systemd/system ] || die "this machine is not running systemd"

export ADMIN ARTIFACT DRY_RUN KEYS LAYOUT MANIFEST PERSIST RECORD SCRATCH SOURCE VERSION ZSTD
"$setup" $action
