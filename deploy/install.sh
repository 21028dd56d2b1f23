#!/bin/sh
# Installs the first signed release on a board. updaterd installs all later ones.
# Running it again repairs what is missing, and keeps the board's settings and its live release.
set -eu
umask 022

BASE=/opt/robot/daemon
CONFIG=/etc/robot
SERVO_TTY=ttyS2
BOOT_SETTINGS=/boot/armbianEnv.txt
BLUEZ_SETTINGS=/etc/bluetooth/main.conf

usage() {
    cat << 'TEXT'
usage: sudo ./install.sh --key NAME.pub [OPTIONS] VERSION.manifest.json
  --key FILE           trust this key; repeat it to add spares
  --github OWNER/REPO  look for updates in this repository's releases
  --url URL            look for updates in this HTTP folder
  --user NAME          let this user drive and administer (default: whoever ran sudo)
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
    key=$(grep -Eo '(^|\s)RW[A-Za-z0-9+/]{54}(\s|$)' -- "$1" | tr -d '[:space:]')
    [ ${#key} = 56 ] || die "$1 is not a minisign public key, such as NAME.pub"
    for known in "$scratch/keys/$name" "$CONFIG/trusted_keys/$name"; do
        [ ! -e "$known" ] || grep -qF "$key" "$known" ||
            die "another key is already called $name: rename $1"
    done
    printf 'untrusted comment: ducktroupe release key\n%s\n' "$key" > "$scratch/keys/$name"
}

verify() {
    for file in "$1" "$1.minisig"; do
        [ -f "$file" ] || die "$file is missing: copy every file of the signed release"
    done
    for key in "$scratch"/keys/*; do
        minisign -V -H -q -p "$key" -m "$1" 2> /dev/null && return
    done
    die "$1 is damaged, or was not signed by a key that --key names"
}

# Prints a string member of the manifest. The first match is always the top-level one.
field() {
    grep -o "\"$1\": *\"[^\"]*\"" "$manifest" | head -n 1 | cut -d '"' -f 4
}

check_release() {
    verify "$manifest"
    version=$(field version)
    artifact=$(dirname "$manifest")/$(basename "$(field url)")
    if [ "$(field channel)" != daemon ] || ! matches "$version" '[0-9][0-9A-Za-z.+-]*'; then
        die "$manifest is not the manifest of a daemon release"
    fi
    [ "$(field platform)" = "linux-$(uname -m)" ] ||
        die "this release is for $(field platform): build one with --arch $(uname -m)"
    python=python3.$(field python_abi | cut -c 10-)
    command -v "$python" > /dev/null ||
        die "this release needs $python: install it, or build for this board's with --python"
    verify "$artifact"
    [ "$(sha256sum < "$artifact" | cut -d ' ' -f 1)" = "$(field sha256)" ] ||
        die "$artifact is not the file that the manifest names"
}

unpack_release() {
    staging=$BASE/releases/.staging-$version
    rm -rf "$staging"
    mkdir -p "$staging"
    tar --extract --zstd --no-same-owner --force-local --file "$artifact" --directory "$staging"
    install -m 644 "$manifest" "$staging/.updater-manifest.json"
    sync --file-system "$staging"
    rm -rf "${BASE:?}/releases/$version"
    mv "$staging" "$BASE/releases/$version"
    set_link current "releases/$version"
}

set_link() {
    ln -sfn "$2" "$BASE/.$1"
    mv -T "$BASE/.$1" "$BASE/$1"
    sync "$BASE"
}

write_settings() {
    mkdir -p "$CONFIG/trusted_keys"
    cp -n "$scratch"/keys/* "$CONFIG/trusted_keys" || true # Newer cp fails when it skips.
    cp -r "$BASE/current/setup/config" "$scratch"
    if [ -n "$source" ]; then
        printf '\n[component.daemon.source]\n%b\n' "$source" >> "$scratch/config/updater.toml"
    fi
    for file in "$scratch"/config/*; do
        kept=$CONFIG/${file##*/}
        if [ ! -e "$kept" ]; then
            install -m 644 "$file" "$kept.new" && sync "$kept.new" && mv "$kept.new" "$kept"
        elif ! cmp -s "$file" "$kept"; then
            echo "Keeping $kept as it is."
        fi
    done
}

# Only the installer copies these, so that a bad release cannot replace what recovers from it.
install_recovery() {
    for script in robot-guard robot-boot-check robot-rescue; do
        install -D -m 755 "$BASE/current/setup/recovery/$script" "/usr/local/sbin/$script"
    done
    install -m 644 "$BASE/current/setup/recovery/robot-boot-check.service" /etc/systemd/system
    systemctl enable --quiet robot-boot-check.service
    ln -sfn "$BASE/current/bin/robotctl" /usr/local/bin/robotctl
}

# A login prompt or a kernel message on this port would corrupt the servos' packets.
free_servo_port() {
    systemctl mask --quiet --now "serial-getty@$SERVO_TTY.service"
    if [ -f $BOOT_SETTINGS ] && ! grep -q '^console=display' $BOOT_SETTINGS; then
        sed -i.before-robot -e '/^console=/d' $BOOT_SETTINGS
        printf '\nconsole=display\n' >> $BOOT_SETTINGS
    fi
    if grep -q "console=$SERVO_TTY" /proc/cmdline; then
        echo "The kernel still logs to $SERVO_TTY: reboot before you power the servos."
    fi
}

# Any phone in range can bond. By default, BlueZ would then accept it as a keyboard or gamepad.
restrict_bluetooth() {
    [ -f $BLUEZ_SETTINGS ] || return 0
    grep -q '^ReverseServiceDiscovery *= *false' $BLUEZ_SETTINGS && return
    sed -i '/^ *ReverseServiceDiscovery *=/d' $BLUEZ_SETTINGS
    grep -q '^\[General\]' $BLUEZ_SETTINGS || printf '\n[General]\n' >> $BLUEZ_SETTINGS
    sed -i '/^\[General\]/a ReverseServiceDiscovery = false' $BLUEZ_SETTINGS
    systemctl try-restart bluetooth.service || true
}

start_services() {
    systemctl restart systemd-journald.service
    { udevadm control --reload && udevadm trigger -s i2c-dev -s leds; } 2> /dev/null || true
    cd "$BASE/current/systemd"
    systemctl "$1" -- *.service || die "a service did not start: see journalctl -b -p warning"
    for link in last-good golden; do
        [ -e "$BASE/$link" ] || set_link $link "$(readlink "$BASE/current")"
    done
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/keys"
manifest='' source='' user=${SUDO_USER:-}
while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    --key | --github | --url | --user) [ $# -gt 1 ] || die "$1 needs a value" ;;
    -*) usage >&2 && exit 2 ;;
    *)
        [ -z "$manifest" ] || die "name one manifest, not both $manifest and $1"
        manifest=$1
        shift
        continue
        ;;
    esac
    case $1 in
    --key) add_key "$2" ;;
    --user) user=$2 ;;
    --github)
        matches "$2" '[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+' || die "--github takes OWNER/REPO"
        source="type = \"github_releases\"\\nrepo = \"$2\""
        ;;
    --url)
        matches "$2" 'https?://[A-Za-z0-9._~:/%+-]+' || die "--url takes a plain http(s) address"
        source="type = \"http\"\\nurl = \"$2\""
        ;;
    esac
    shift 2
done
if [ -z "$manifest" ] || [ -z "$(ls "$scratch/keys")" ]; then
    usage >&2
    exit 2
fi

for program in minisign zstd; do
    command -v $program > /dev/null || die "$program is missing: sudo apt install minisign zstd"
done
[ -z "$user" ] || id -- "$user" > /dev/null 2>&1 || die "there is no user called $user"
check_release
[ "$(id -u)" = 0 ] || die "run it with sudo"
[ -d /run/systemd/system ] || die "this machine is not running systemd"

if [ -e "$BASE/current" ] && [ -e "$BASE/last-good" ]; then
    verb=start
    echo "Keeping $(basename "$(readlink "$BASE/current")"). For another: robotctl update apply"
else
    verb=restart
    echo "Installing $version."
    unpack_release
fi
write_settings
install_recovery
free_servo_port
restrict_bluetooth
"$BASE/current/hooks/postinstall"
if [ -n "$user" ] && [ "$user" != root ]; then
    usermod --append --groups robot,robot-admin -- "$user"
    echo "$user may drive and administer the robot, from the next login."
fi
sync --file-system /etc /usr/local
start_services $verb

systemctl is-active --quiet NetworkManager.service ||
    echo "Setting wifi from a phone needs NetworkManager: see migrate-network.sh."
pin=$(/usr/local/bin/robotctl system pin)
echo "The robot is up. A phone needs its PIN, so write it down: $pin"
