#!/usr/bin/env bash
# Exports an HTCondor pool into a new folder, for `lapis-sim run FOLDER`. It only reads the pool.
# Run it on the schedd's host. STARTD=slot1@node names the slot whose startd gives its knobs.
set -euo pipefail
folder=${1:?usage: export_htcondor.sh NEW_FOLDER [options of condor_history]}
shift
umask 077
mkdir -- "$folder" # fails if it exists, so no export replaces another
trap 'rm -r -- "$folder"; echo "The export failed, and $folder is removed." >&2' EXIT

# Drops texts and knobs that may hold secrets, and logins and queries in URLs.
scrub() {
    awk -v knobs="$1" '
        block { if ($1 == block) block = ""; next }
        { name = tolower($0); sub(/^[ \t]*(<a n=)?"?/, "", name); sub(/[^a-z0-9_.].*/, "", name) }
        name ~ /(^|[_.])(env|environment|args|arguments|capability|transferkey|key)$/ ||
        name ~ /claimid|passw|secret|token|credential|(api|access|private)_?key|^ancestor_/ {
            if ($2 ~ /^@=/) { block = "@" substr($2, 3); next }
            if (knobs ? name !~ /_limit$|(^|\.)group_/ : $0 ~ /^[^=:]*[=:][ {]*"/) next
        }
        /:\/\// { gsub(/:\/\/[^ "\/]*@/, "://"); gsub(/\?[A-Za-z][-A-Za-z0-9_]*=[^ ",\\>]*/, "") }
        { print }'
}
# save FILE COMMAND...: the host is in the name, so that several schedds' exports can be joined.
save() {
    local file=$folder/${HOSTNAME%%.*}-$1.gz knobs=0
    [[ $1 != config* ]] || knobs=1
    "${@:2}" | scrub $knobs | gzip >"$file" || { rm -f -- "$file"; return 1; }
}
lacks() { echo "Warning: the export lacks $*" >&2; }

save status.long condor_status -long
save userprio.long condor_userprio -long -allusers || lacks "the users' priorities"
# Before the history, so that a job that ends meanwhile is in both and not in neither.
save queue.long condor_q -allusers -long || lacks "the queue, which a forecast needs"
save history.long condor_history -long "$@"

# Each daemon is asked for its own knobs, since its host may have other files than this one.
save config-negotiator.dump condor_config_val -negotiator -dump || lacks "the negotiator's knobs"
save config-schedd.dump condor_config_val -schedd -dump || save config.dump condor_config_val -dump
startd=$(condor_status ${STARTD:+"$STARTD"} -af MyAddress | sed -n 1p) || startd=
[[ $startd ]] && save config-startd.dump condor_config_val -startd -address "$startd" -dump ||
    lacks "a startd's knobs; name another slot in STARTD"

log=$(condor_config_val -subsystem SCHEDD EVENT_LOG 2>/dev/null) || log=
if [[ -f $log ]]; then
    for file in "$log" "$log".old "$log".[0-9]*; do
        [[ ! -f $file ]] || save "events${file#"$log"}.log" gzip -dcf "$file" || lacks "$file"
    done
else
    lacks "the event log, and so the times of holds; set EVENT_LOG for the schedd"
fi
trap - EXIT
echo "Now: lapis-sim run $folder"
