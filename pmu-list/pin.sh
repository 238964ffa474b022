#!/bin/sh
# Pins the vendors' files in DIR, a folder that holds intel-perfmon and linux-pmu-events, for `pmu-list --fetch`.
# Their revisions are named in src/fetch/origin.rs.
set -eu
export LC_ALL=C
here=$(cd "$(dirname "$0")" && pwd)
cd "${1:?usage: pin.sh DIR}"

{
    echo intel-perfmon/LICENSE
    echo intel-perfmon/mapfile.csv
    awk -F, '$4 ~ /^(core|hybridcore|uncore|metrics|retire latency)/ { print "intel-perfmon" $3 }' intel-perfmon/mapfile.csv
    find linux-pmu-events/x86 linux-pmu-events/arm64 -type f ! -path '*/sys/*' ! -name metricgroups.json
} | sed 's|/\([^/]*\)$| \1|' | sort -u | while read -r folder name; do
    [ "$folder" = "${last-}" ] || echo "$folder/"
    last=$folder
    echo "$name $(wc -c <"$folder/$name") $(sha256sum <"$folder/$name" | cut -c1-64)"
done >"$here/src/fetch/pins.txt"

cat intel-perfmon/mapfile.csv linux-pmu-events/*/mapfile.csv | cut -d, -f1 | grep -E '^(0x|[A-Za-z]+-[0-9])' |
    sort -u >"$here/../shared/src/catalog/vendor/cpus.txt"
