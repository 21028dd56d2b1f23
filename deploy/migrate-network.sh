#!/bin/sh
# Moves a board from netplan and systemd-networkd to NetworkManager, which configd drives.
# It keeps the known networks. If the board is not back online in time, everything is undone.
set -eu
umask 077

KEPT=/etc/netplan.before-robot
PROFILES=/etc/NetworkManager/system-connections
SELF=/usr/local/sbin/robot-migrate-network
UNDO_UNIT=robot-network-undo.service
NETWORKD='systemd-networkd.socket systemd-networkd.service'

usage() {
    echo "usage: sudo ./migrate-network.sh [--wait SECONDS] | --undo"
}

die() {
    echo "migrate-network: $*" >&2
    exit 1
}

# Lists netplan's interfaces that have an address. Each must have one again after the move.
online() {
    ip -o -4 address show scope global up | awk '{print $2}' | sort -u | while read -r name; do
        if networkctl status "$name" | grep -q 'Network File: .*netplan'; then echo "$name"; fi
    done
}

all_online() {
    for interface in $1; do
        [ "$(nmcli -g GENERAL.STATE device show "$interface" 2> /dev/null)" = '100 (connected)' ] ||
            return 1
    done
    nmcli general status > /dev/null 2>&1
}

# netplan itself translates its files, in a scratch root, so no password passes through here.
translate() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir -p "$scratch/etc/netplan"
    for file in /etc/netplan/*.yaml; do
        sed -E 's/(renderer: *)["'\'']?networkd["'\'']?/\1NetworkManager/' "$file" > "$scratch$file"
    done
    printf 'network:\n  version: 2\n  renderer: NetworkManager\n' > "$scratch/etc/netplan/00-0.yaml"
    netplan generate --root-dir "$scratch" || die "netplan refuses its files: nothing has changed"
    mkdir -p "$KEPT/profiles"
    find "$scratch" -name '*.nmconnection' -exec cp {} "$KEPT/profiles" \;
}

# Makes the next boot undo the move, so that a power cut cannot leave the board with no network.
arm_undo() {
    [ "$0" = $SELF ] || install -m 755 "$0" $SELF
    cat > /etc/systemd/system/$UNDO_UNIT << UNIT
[Service]
ExecStart=$SELF --undo
[Install]
WantedBy=multi-user.target
UNIT
    chmod 644 /etc/systemd/system/$UNDO_UNIT
    systemctl enable --quiet $UNDO_UNIT
    sync
}

disarm_undo() {
    systemctl disable --quiet $UNDO_UNIT 2> /dev/null || true
    rm -f /etc/systemd/system/$UNDO_UNIT
    sync
}

# shellcheck disable=SC2086 # NETWORKD is a list.
switch() {
    needed=$(online)
    for profile in "$KEPT"/profiles/*; do
        # Not netplan-*: NetworkManager may treat a file of that name as netplan's own.
        [ ! -f "$profile" ] || cp "$profile" "$PROFILES/moved-${profile##*/}"
    done
    mv /etc/netplan/*.yaml "$KEPT"
    systemctl stop 'netplan-wpa-*.service'
    systemctl disable --quiet --now $NETWORKD
    (umask 022 && netplan generate)
    rm -f /run/udev/rules.d/*netplan*.rules
    { udevadm control --reload && udevadm trigger --subsystem-match=net; } 2> /dev/null || true
    systemctl enable --quiet NetworkManager.service
    systemctl stop NetworkManager.service
    for interface in $needed; do
        ip address flush dev "$interface" scope global # A leftover address looks connected.
    done
    systemctl start NetworkManager.service
    waited=0
    until all_online "$needed"; do
        [ $waited -lt "$1" ] || die "not online under NetworkManager after $1 s"
        sleep 1
        waited=$((waited + 1))
    done
}

# shellcheck disable=SC2086
undo() {
    [ -d "$KEPT" ] || die "there is nothing to undo"
    systemctl disable --quiet --now NetworkManager.service
    rm -f "$PROFILES"/moved-netplan-*
    find "$KEPT" -maxdepth 1 -name '*.yaml' -exec mv {} /etc/netplan \;
    (umask 022 && netplan generate)
    systemctl enable --quiet $NETWORKD
    systemctl restart systemd-networkd.service
    (umask 022 && netplan apply) || true # It starts wifi. If it cannot, the next boot does.
    rm -r "$KEPT"
    disarm_undo
    echo "The board is back on netplan."
}

wait_s=90
case ${1:-} in
-h | --help) usage && exit ;;
esac
[ "$(id -u)" = 0 ] || die "run it with sudo"
case $#:${1:-} in
0:) ;;
2:--wait) wait_s=$2 ;;
1:--undo)
    undo
    exit
    ;;
2:--switch)
    trap undo EXIT
    switch "$2"
    trap - EXIT
    disarm_undo
    exit
    ;;
*) usage >&2 && exit 2 ;;
esac
case $wait_s in '' | *[!0-9]*) die "--wait takes a whole number of seconds" ;; esac

command -v nmcli > /dev/null || die "install NetworkManager first: apt install network-manager"
set -- /etc/netplan/*.yaml
if [ ! -f "$1" ] || { [ -d "$KEPT" ] && [ ! -e /etc/systemd/system/$UNDO_UNIT ]; }; then
    echo "Nothing to move: netplan no longer runs this board's network."
    exit
fi

translate
arm_undo
echo "Switching to NetworkManager. An ssh session may drop, and the work goes on without it."
if systemd-run --quiet --wait --collect --unit=robot-migrate-network $SELF --switch "$wait_s"; then
    echo "NetworkManager now runs the network. netplan's files are kept in $KEPT."
else
    die "the move failed and was undone: see journalctl -u robot-migrate-network"
fi
