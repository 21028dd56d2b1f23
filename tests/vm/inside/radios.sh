#!/bin/bash
# Gives the guest four Bluetooth controllers, a wifi card, and an access point named "home".
set -eu

modprobe -a hci_vhci uinput
modprobe mac80211_hwsim radios=2
udevadm settle
systemctl start bluetooth NetworkManager

# Retry, because a guest that is short of CPU can fail to initialise a virtual controller.
controllers() { busctl tree --list org.bluez | grep -c 'hci[0-9]$'; }
for _ in 1 2 3 4 5; do
    systemd-run --quiet --unit btvirt btvirt -l4
    for _ in $(seq 20); do
        [ "$(controllers)" = 4 ] && break 2
        sleep 1
    done
    systemctl stop btvirt
done
[ "$(controllers)" = 4 ]
# The fourth controller only accepts connections. The sleep keeps btmgmt's stdin open, or it quits.
sleep 2 | btmgmt --index 3 add-adv -c -g 1

ip netns add ap
iw phy "$(cat /sys/class/net/wlan1/phy80211/name)" set netns name ap
printf '%s\n' interface=wlan1 ssid=home hw_mode=g channel=6 wpa=2 wpa_key_mgmt=WPA-PSK \
    rsn_pairwise=CCMP wpa_passphrase=correct-horse > /run/ap.conf
ip -n ap addr add 192.0.2.1/24 dev wlan1
systemd-run --quiet ip netns exec ap hostapd /run/ap.conf
systemd-run --quiet ip netns exec ap dnsmasq --keep-in-foreground --port=0 --no-resolv --no-ping \
    --interface=wlan1 --dhcp-range=192.0.2.10,192.0.2.50
