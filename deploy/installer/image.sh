# shellcheck shell=sh
# robot-setup's steps for the maker's image, where only /var/lib/robot can be written. Our files are
# in $RECORD/root, and are mounted over the maker's. Our units are in /run. A reboot undoes both.

ACTIVE=/run/ducktroupe-on-image
RUN_UNITS=/run/systemd/system.control
BOOT_UNIT=$UNITS/ducktroupe.service
BOOT_LINK=$UNITS/multi-user.target.wants/ducktroupe.service

to=$RECORD/root
staging=$STATE/.staging

access_line() { echo "allow_uids = [$(id -u -- "${ADMIN:-root}")]"; }

check_and_warn() {
    case $(LC_ALL=C touch -c $STATE 2>&1) in *'Read-only file system'*)
        die "both / and $STATE are read-only; a failing card does this: see dmesg" ;;
    esac
    for account in btd padd tofd mediad netpadd autod; do
        id $account > /dev/null 2>&1 ||
            die "this image has no account called $account, and none can be added: update its OS"
    done
    check_key_names
    if $PERSIST || exists "$BOOT_LINK"; then
        echo "Warning: an OS update undoes this, and starts the maker's software again."
    else
        echo "Warning: this is a trial, which ends at the next reboot. --persist makes it last,"
        echo "until an OS update undoes it."
    fi
    warn_about_replacing
    confirm
}

# shellcheck disable=SC3013 # Both dash and BusyBox have -ef.
is_mounted() { [ "$to$1" -ef "$1" ]; }

unmount_commands() {
    if grep -q '^ducktroupe /usr/local ' /proc/mounts; then umount -l /usr/local; fi
}

prepare_files() {
    keep_installer
    if $fresh; then place_release; fi
    if [ ! -e "$to$CONFIG/updater.toml" ]; then
        mkdir -p "$to$CONFIG"
        is_mounted $CONFIG || adopt_settings $CONFIG
    fi
    write_settings
    install_commands
    if bluez_is_unrestricted; then
        restricted_bluez_settings > "$SCRATCH/main.conf"
        copy_file "$SCRATCH/main.conf" "$to$BLUEZ_SETTINGS" 644
    fi
    sync -f "$RECORD"
}

mount_files() {
    [ -d /var/lib/private ] || mkdir -m 700 /var/lib/private # systemd insists on this mode.
    for folder in $FOLDERS; do
        is_mounted "$folder" && continue
        [ -d "$folder" ] || echo "$folder" >> "$RECORD/mount-points" || true
        mkdir -p "$to$folder" "$folder"
        mount --bind "$to$folder" "$folder"
    done
    if [ -f "$to$BLUEZ_SETTINGS" ] && ! is_mounted $BLUEZ_SETTINGS; then
        mount --bind "$to$BLUEZ_SETTINGS" $BLUEZ_SETTINGS
        systemctl try-restart --no-block bluetooth.service 2> /dev/null || true
    fi
    unmount_commands
    mount -t overlay -o "ro,lowerdir=$to/usr/local:/usr/local" ducktroupe /usr/local
}

# The units must exist for the boot check to rescue a damaged release, so any release's will do.
write_units() {
    mkdir -p "$RUN_UNITS"
    for unit in $OTHER_UNITS; do ln -sfn /dev/null "$RUN_UNITS/$unit"; done
    for link in current last-good golden; do
        if "$BASE/$link/hooks/postinstall" && [ -s "$RUN_UNITS/updaterd.service" ]; then return; fi
    done
    die "no release can install its units"
}

# activate [UNIT...] stops those units and $OTHER_UNITS, and puts our files and units in place.
# If it fails or is interrupted, the maker's software runs again.
# shellcheck disable=SC2086 # It is a list.
activate() {
    if [ -e "$ACTIVE" ]; then # Our services are running, and would outlive their files.
        trap 'stop_our_units || true; deactivate; start_original_units' EXIT
    else
        trap 'deactivate; start_original_units' EXIT
    fi
    stop_units "$@" $OTHER_UNITS
    touch "$ACTIVE"
    mount_files
    write_units
    apply_udev_rules
    trap - EXIT
}

# shellcheck disable=SC2086
take_over() {
    if [ -e "$ACTIVE" ]; then activate; else activate robot-boot-check.timer $REPLACED_UNITS; fi
}

activate_at_boot() {
    activate
    for file in "$RUN_UNITS"/*[!@].service; do
        [ -L "$file" ] || systemctl start --no-block "${file##*/}"
    done
}

deactivate() {
    for unit in $OTHER_UNITS; do rm -f "$RUN_UNITS/$unit"; done
    for file in "$RUN_UNITS"/*.service "$RUN_UNITS"/*.socket "$RUN_UNITS"/*.path; do
        if grep -qs '^# Installed from the live release' "$file"; then rm "$file"; fi
    done
    rm -f /run/udev/rules.d/60-robot.rules
    # The maker's daemons put their sockets where ours have links.
    for link in /run/robotd.sock /run/configd.sock /run/flockd.sock; do
        [ ! -L $link ] || rm $link
    done
    unmount_commands
    for path in $FOLDERS $BLUEZ_SETTINGS; do
        if is_mounted "$path"; then umount -l "$path"; fi
    done
    rm -f "$ACTIVE"
}

with_writable_root() {
    if [ -w $UNITS ] && touch -c $UNITS 2> /dev/null; then
        "$@"
        return
    fi
    trap 'exit 1' HUP INT TERM # This runs in a subshell, which has no traps.
    trap 'sync; mount -o remount,ro / || echo "/ stays writable until the next reboot."' EXIT
    mount -o remount,rw / || die "cannot make / writable"
    "$@"
    exit
}

# If $RECORD is lost, as by a factory reset, this unit is skipped and the maker's units run.
# shellcheck disable=SC2086
add_boot_unit() {
    cat > "$SCRATCH/unit" << UNIT
[Unit]
Description=Run ducktroupe in place of the maker's robot software
RequiresMountsFor=$STATE
ConditionPathExists=$RECORD/installer/robot-setup
Before=bluetooth.service$(printf ' %s' $REPLACED_UNITS $OTHER_UNITS | sed 's/ [^ ]*\.timer//g')

[Service]
Type=oneshot
RemainAfterExit=yes
Environment=LAYOUT=image RECORD=$RECORD
ExecStart=$RECORD/installer/robot-setup activate
TimeoutStartSec=120
UNIT
    copy_file "$SCRATCH/unit" "$BOOT_UNIT" 644
    mkdir -p "$(dirname $BOOT_LINK)"
    ln -sfn "$BOOT_UNIT" "$BOOT_LINK"
}

persist() { (with_writable_root add_boot_unit); }

install_release() {
    verb=start
    if $fresh; then verb=restart; fi
    step "put the release, its settings and its commands in $to" prepare_files
    step "stop the maker's services, and mount those files over theirs" take_over
    step "start the services" start_services $verb
    if $PERSIST; then step "make / writable for a moment, to add $BOOT_UNIT" persist; fi
}

unpersist() {
    stop_units ducktroupe.service
    (with_writable_root rm -f "$BOOT_LINK" "$BOOT_UNIT")
}

hand_back() {
    stop_our_units
    deactivate
    rm -rf /run/robotd /run/configd /run/flockd /run/padd /run/tofd # These outlive their services.
    systemctl try-restart bluetooth.service 2> /dev/null || true
    start_original_units
}

delete_files() {
    touch "$RECORD/mount-points"
    while read -r folder; do rmdir "$folder" 2> /dev/null || true; done < "$RECORD/mount-points"
    rm -rf "$to" "$staging"
    rm -rf "$RECORD"
}

uninstall_release() {
    if exists "$BOOT_LINK" || exists "$BOOT_UNIT"; then
        step "make / writable for a moment, to delete $BOOT_UNIT" unpersist
    fi
    [ ! -e "$ACTIVE" ] || step "stop ducktroupe, and start the maker's services" hand_back
    step "delete $RECORD" delete_files
}
