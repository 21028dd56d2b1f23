# shellcheck shell=sh
# robot-setup's steps for a board with a writable root, such as Armbian. Whatever is in the way is
# moved into $RECORD/original, and uninstalling moves it back.

BOOT_SETTINGS=/boot/armbianEnv.txt
OVERLAY_FOLDER=/boot/dtb/rockchip/overlay
CAMERA_OVERLAY=radxa-zero3-rpi-camera-v2
CAMERA_OVERLAY_COPY=$OVERLAY_FOLDER/rk3568-$CAMERA_OVERLAY.dtbo
ZERO3_OVERLAYS="uart2-m0 i2c3-pihat aic3104-i2c3 $CAMERA_OVERLAY"
ORIGINAL=$RECORD/original

to=''
staging=/opt/robot/.staging

access_line() { echo 'allow_groups = ["robot-admin"]'; }

# True once the original is set aside, and on a robot whose installer kept no record.
is_ours() { [ -e "$RECORD/set-aside" ] || [ -e $BASE/current/boot.py ]; }

has_makers_software() {
    for root in '' "$ORIGINAL"; do
        if [ -d "$root$BASE/releases" ] || [ -e "$root$CONFIG/trusted_keys/release-1.pub" ]; then
            return
        fi
    done
    return 1
}

check_and_warn() {
    for program in systemd-sysusers usermod; do
        command -v $program > /dev/null || die "$program is missing, so no account can be added"
    done
    if ! is_ours && has_makers_software; then
        warn_about_replacing
        confirm
    else
        check_key_names
    fi
}

unit_paths() {
    for unit; do
        for path in "$UNITS/$unit" "$UNITS"/*.wants/"$unit"; do echo "$path"; done
    done
}

# Lists the paths that a release, given by its folder, writes to or must not share a board with.
# shellcheck disable=SC2086 # They are lists.
claimed_paths() {
    for file in "$1"/systemd/*.service; do unit_paths "${file##*/}"; done
    unit_paths $REPLACED_UNITS $OTHER_UNITS "serial-getty@$SERVO_TTY.service"
    [ ! -d "$1/setup" ] || (cd "$1/setup" && find etc -type f | sed 's|^|/|')
    printf '/usr/local/sbin/%s\n' robot-guard robot-boot-check robot-rescue
    printf '/usr/local/bin/%s\n' robotctl robot-python
    printf '%s\n' $FOLDERS
}

# shellcheck disable=SC2086
set_original_aside() {
    keep_installer
    mkdir -p $STATE
    [ -s "$RECORD/state-mode" ] || stat -c '%g %a' $STATE > "$RECORD/state-mode"
    claimed_paths "$staging" > "$RECORD/claimed"
    stop_units robot-boot-check.timer $REPLACED_UNITS $OTHER_UNITS
    {
        cat "$RECORD/claimed"
        # A drop-in for one of the maker's units would apply to ours of the same name.
        if has_makers_software; then printf "$UNITS/%s.d\n" $REPLACED_UNITS; fi
    } | while read -r path; do
        if ! exists "$path" || exists "$ORIGINAL$path"; then continue; fi
        echo "$path" >> "$RECORD/moved"
        sync "$RECORD/moved"
        mkdir -p "$(dirname "$ORIGINAL$path")"
        mv "$path" "$ORIGINAL$path"
    done
    systemctl daemon-reload
    mkdir -p $CONFIG
    if has_makers_software; then
        adopt_settings "$ORIGINAL$CONFIG"
    elif [ -d "$ORIGINAL$CONFIG" ]; then
        cp -a "$ORIGINAL$CONFIG/." $CONFIG
    fi
    sync -f "$RECORD"
    touch "$RECORD/set-aside"
}

# edit FILE COMMAND... replaces a file of the system's with the command's output.
edit() {
    file=$1
    shift
    "$@" > "$SCRATCH/edited"
    cmp -s "$SCRATCH/edited" "$file" && return
    as_we_left_it=$RECORD/edited$file
    if [ ! -d "$RECORD" ]; then
        [ -e "$file.before-robot" ] || cp -p "$file" "$file.before-robot"
    elif [ ! -e "$as_we_left_it" ]; then
        [ ! -e "$file.before-robot" ] || mv "$file.before-robot" "$file.before-robot.old"
        cp -p "$file" "$file.before-robot"
        copy_file "$SCRATCH/edited" "$as_we_left_it" 644
    elif cmp -s "$as_we_left_it" "$file"; then # Else the owner has edited it, and it must stay.
        copy_file "$SCRATCH/edited" "$as_we_left_it" 644
    fi
    copy_file "$SCRATCH/edited" "$file" "$(stat -c %a "$file")"
}

undo_edit() {
    [ -e "$RECORD/edited$1" ] && [ -e "$1.before-robot" ] || return 0
    if cmp -s "$RECORD/edited$1" "$1"; then
        mv "$1.before-robot" "$1"
    else
        echo "$1 has been edited since, so it stays. The original is $1.before-robot."
    fi
}

# with_setting KEY VALUE prints the boot settings with that one changed.
with_setting() {
    if grep -qxF "$1=$2" "$BOOT_SETTINGS"; then
        cat "$BOOT_SETTINGS"
    else
        awk -F = -v key="$1" '$1 != key' "$BOOT_SETTINGS"
        echo "$1=$2"
    fi
}

# A login prompt or a kernel message on this port would corrupt the servos' packets.
free_servo_port() {
    systemctl mask --quiet --now "serial-getty@$SERVO_TTY.service"
    [ ! -f "$BOOT_SETTINGS" ] || edit "$BOOT_SETTINGS" with_setting console display
    if grep -q "console=$SERVO_TTY" /proc/cmdline; then
        echo "The kernel still logs to $SERVO_TTY: reboot before you power the servos."
    fi
}

# The boot loader looks for PREFIX-NAME.dtbo, and says nothing if it is missing.
set_overlays() {
    [ "$board" = zero3 ] && [ -f "$BOOT_SETTINGS" ] || return 0
    camera=$OVERLAY_FOLDER/$CAMERA_OVERLAY.dtbo
    if [ -f "$camera" ] && [ ! -e "$CAMERA_OVERLAY_COPY" ]; then
        [ ! -d "$RECORD" ] || touch "$RECORD/copied-camera-overlay"
        copy_file "$camera" "$CAMERA_OVERLAY_COPY" 644
    fi
    before=$(cat "$BOOT_SETTINGS")
    overlays=$(sed -n 's/^overlays=//p' "$BOOT_SETTINGS" | tail -n 1)
    for name in $ZERO3_OVERLAYS; do
        case " $overlays " in *" $name "*) continue ;; esac
        if [ -f "$OVERLAY_FOLDER/rk3568-$name.dtbo" ]; then
            overlays="${overlays:+$overlays }$name"
        else
            echo "There is no $OVERLAY_FOLDER/rk3568-$name.dtbo, so that overlay stays off."
        fi
    done
    edit "$BOOT_SETTINGS" with_setting overlay_prefix rk3568
    edit "$BOOT_SETTINGS" with_setting overlays "$overlays"
    [ "$(cat "$BOOT_SETTINGS")" = "$before" ] || echo "The overlays have changed: reboot to load them."
}

restrict_bluetooth() {
    bluez_is_unrestricted || return 0
    edit $BLUEZ_SETTINGS restricted_bluez_settings
    systemctl try-restart bluetooth.service || true
}

install_units() {
    copy_file $BASE/current/setup/recovery/robot-boot-check.service \
        $UNITS/robot-boot-check.service 644
    systemctl enable --quiet robot-boot-check.service
    $BASE/current/hooks/postinstall
    if [ -n "$ADMIN" ] && [ "$ADMIN" != root ]; then
        usermod --append --groups robot,robot-admin -- "$ADMIN"
        echo "$ADMIN may drive and administer the robot, from the next login."
    fi
    sync -f /etc /usr/local
    systemctl restart systemd-journald.service
    apply_udev_rules
}

install_release() {
    trap 'echo "install: it did not finish: run it again, or go back with --uninstall" >&2' EXIT
    is_ours || step "stop and set aside what is in the way, in $ORIGINAL" set_original_aside
    verb=start
    if $fresh; then
        step "put the release in $BASE" place_release
        verb=restart
    fi
    step "write the settings and keys that $CONFIG lacks" write_settings
    step "put robotctl and the recovery scripts in /usr/local" install_commands
    step "keep logins and kernel messages off $SERVO_TTY" free_servo_port
    step "set a zero3's overlays in $BOOT_SETTINGS" set_overlays
    step "keep phones from posing as gamepads, in $BLUEZ_SETTINGS" restrict_bluetooth
    step "add the accounts, rules and units" install_units
    trap - EXIT
    step "start the services" start_services $verb
}

delete_ours() {
    stop_our_units
    # The live release may be damaged, or may have more files than the first.
    paths=$(cat "$RECORD/claimed" && unit_paths flockd.service && claimed_paths $BASE/current)
    echo "$paths" | while read -r path; do rm -rf "$path"; done
    rmdir $STATE/policies /etc/sysusers.d 2> /dev/null || true
    [ ! -e $STATE/robotd.toml ] || chown -h root $STATE/robotd.toml
    read -r group mode < "$RECORD/state-mode"
    chgrp "$group" $STATE
    chmod "$mode" $STATE
    [ ! -e "$RECORD/copied-camera-overlay" ] || rm -f "$CAMERA_OVERLAY_COPY"
    undo_edit "$BOOT_SETTINGS"
    undo_edit $BLUEZ_SETTINGS
    sync
    rm "$RECORD/set-aside" # So that a second try does not delete what the next step has restored.
    sync "$RECORD"
}

restore_original() {
    touch "$RECORD/moved"
    while read -r path; do
        exists "$ORIGINAL$path" || continue
        rm -rf "$path"
        mv "$ORIGINAL$path" "$path"
    done < "$RECORD/moved"
    sync
    rm -rf "$RECORD" "$staging"
    systemctl try-restart bluetooth.service systemd-journald.service 2> /dev/null || true
}

uninstall_release() {
    [ ! -e "$RECORD/set-aside" ] || step "stop and delete ducktroupe" delete_ours
    step "put back what is in $ORIGINAL" restore_original
    step "start the original services" start_original_units
}
