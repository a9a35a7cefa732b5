#!/bin/bash
# ssh's ProxyCommand in the sandbox: connect.sh HOST PORT GATE_PORT.
# It needs no program that a small image may lack, such as nc.
exec 3<>"/dev/tcp/127.0.0.1/$3" || exit
printf 'CONNECT %s:%s HTTP/1.1\r\nUpgrade: ssh\r\n\r\n' "$1" "$2" >&3
read -r _ status _ <&3
while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
[ "$status" = 200 ] || { cat <&3 >&2; exit 1; }
exec 4<&0
cat <&4 >&3 2>/dev/null &
exec cat <&3
