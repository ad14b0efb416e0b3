#!/usr/bin/env bash
# Exports a Slurm cluster into a new folder, for `lapis-sim run FOLDER`. It only reads the cluster.
# It takes the last 30 days, unless --starttime says otherwise. SLURM_CLUSTERS=name takes another
# cluster than this host's. The names of users, accounts and jobs are kept.
set -euo pipefail
usage="usage: export_slurm.sh NEW_FOLDER [options of sacct, such as --starttime]"
refuse() { echo "$*" >&2 && exit 2; }
[[ ${1:-} == [!-]* ]] || refuse "$usage"
folder=$1
shift
for option in "$@"; do
    case $option in -M* | -L | --cl* | --allc* | --fed*)
        refuse "$option would mix clusters in one export; name one in SLURM_CLUSTERS" ;;
    esac
done
umask 077
mkdir -- "$folder" # fails if it exists, so no export replaces another
trap 'rm -r -- "$folder"; echo "The export failed, and $folder is removed." >&2' EXIT

# Unix times in all files, since Slurm's dates have no zone; and lists of array tasks in full.
export SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 LC_ALL=C
unset "${!SQUEUE_@}" # they would choose among the jobs

job_columns="JobID JobIDRaw JobName User Account Partition QOS Submit Eligible Start End Elapsed
    Timelimit State Reason Priority NNodes ReqNodes NCPUS ReqCPUS ReqMem ReqTRES AllocTRES NodeList
    Reservation Constraints Flags TotalCPU SubmitLine"
assoc_columns="Cluster Account ParentName User Partition Share Priority GrpJobs GrpTRES GrpSubmit
    GrpWall GrpTRESMins GrpTRESRunMins MaxJobs MaxTRES MaxTRESPerNode MaxSubmit MaxWall MaxTRESMins
    QOS DefaultQOS GrpJobsAccrue MaxJobsAccrue MinPrioThreshold ID"
qos_columns="Name Priority GraceTime Preempt PreemptExemptTime PreemptMode Flags UsageThres
    UsageFactor GrpTRES GrpTRESMins GrpTRESRunMins GrpJobs GrpSubmit GrpWall MaxTRES MaxTRESPerNode
    MaxTRESMins MaxWall MaxTRESPU MaxJobsPU MaxSubmitPU MaxTRESPA MaxJobsPA MaxSubmitPA MinTRES
    MaxTRESRunMinsPU MaxTRESRunMinsPA GrpJobsAccrue MaxJobsAccruePU MaxJobsAccruePA
    MinPrioThreshold LimitFactor"
queue_columns="JobArrayID UserName Account Partition QOS State Reason SubmitTime EligibleTime
    StartTime TimeUsed PendingTime TimeLimit NumNodes MaxNodes NumCPUs NumTasks NTPerNode MinMemory
    tres-alloc tres-per-node tres-per-job tres-per-task NodeList ReqNodes Dependency Feature
    Reservation Licenses Nice OverSubscribe Contiguous Requeue Name"
reservation_columns="Cluster Name ID NodeNames Flags TRES Start End Associations UnusedWall"

# Options of sbatch, srun and salloc, with their letters. Those with `=` take a value, which may be
# the next word. Only the first list is kept; the second tells which words to pass over.
kept_options="account/A= array/a= begin/b= constraint/C= contiguous core-spec/S= cores-per-socket=
    cpus-per-gpu= cpus-per-task/c= deadline= dependency/d= distribution/m= exclude/x= exclusive
    extra-node-info/B= gpus/G= gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags=
    hint= hold/H immediate/I kill-on-invalid-dep= licenses/L= mem= mem-per-cpu= mem-per-gpu=
    mincpus= nice no-requeue nodelist/w= nodes/N= ntasks/n= ntasks-per-core= ntasks-per-gpu=
    ntasks-per-node= ntasks-per-socket= overcommit/O oversubscribe/s partition/p= prefer= priority=
    qos/q= requeue reservation= segment= sockets-per-node= spread-job switches= tasks-per-node=
    thread-spec= threads-per-core= time/t= time-min= tmp= tres-per-task= use-min-nodes"
other_options="acctg-freq= batch= bb= bbf= chdir/D= cluster= clusters/M= comment= container=
    cpu-bind= cpu-freq= epilog= error/e= export= export-file= extra= gid= gpu-bind= gpu-freq=
    input/i= job-name/J= kill-command/K mail-type= mail-user= mcs-label= mem-bind= mpi= network=
    no-kill/k nodefile/F= open-mode= output/o= profile= prolog= relative/r= signal= task-epilog=
    task-prolog= threads/T= uid= wait-all-nodes= wckey="

# sacct quotes nothing, so it ends each cell with a mark that no job can have foreseen.
mark="<$RANDOM.$RANDOM.$RANDOM.$RANDOM>"

# Writes a line for each job, with `^|^` between the cells. A SubmitLine may hold secrets in
# --export, --wrap or the script's arguments, so it is written anew from the options that are kept.
# sacct has lost its quotes, so the first word that is no option ends it, even within a --comment.
scrub_jobs() {
    awk -v tool="${1:-sacct}" -v mark="$mark" -v kept="${kept_options//$'\n'/}" \
        -v other="${other_options//$'\n'/}" '
        function learn(list, keep,    words, n, name, part) {
            for (n = split(list, words, " "); n; n--) {
                name = words[n]; sub(/=/, "", name); split(name, part, "/")
                keeps[part[1]] = keep; takes[part[1]] = words[n] ~ /=/
                if (2 in part) long[part[2]] = part[1]
            }
        }
        function completed(start,    name, found) {
            if (start in keeps) return start
            for (name in keeps) if (keeps[name] && index(name, start) == 1) {
                if (found != "") return ""
                found = name
            }
            return found
        }
        # `joined` is what followed the name in its own word.
        function option(name, joined) {
            if (name == "") return ""
            if (joined == "" && takes[name]) joined = "=" word[++at]
            if (name == "job-name") # it may have spaces, and its own column tells how many
                while (at < count && index("=" job_name " ", joined " " word[at + 1] " ") == 1)
                    joined = joined " " word[++at]
            return keeps[name] ? " --" name joined : ""
        }
        function long_option(text,    end) {
            end = index(text "=", "=")
            return option(completed(substr(text, 3, end - 3)), substr(text, end))
        }
        function short_options(text,    line, letter, name) {
            while ((text = substr(text, 2)) != "") {
                letter = substr(text, 1, 1); name = letter in long ? long[letter] : ""
                if (name != "" && (takes[name] || letter ~ /[IkK]/))
                    return line option(name, length(text) > 1 ? "=" substr(text, 2) : "")
                line = line option(name, "")
            }
            return line
        }
        function scrubbed(text, has_parts,    line) {
            count = split(text, word, /[ ]/) # an empty argument is a word too
            line = word[1]; sub(/.*\//, "", line)
            if (line !~ /^(sbatch|srun|salloc)$/) return ""
            for (at = 2; at <= count; at++) {
                if (word[at] == ":") line = line " :"
                else if (word[at] ~ /^--wr/) {
                    # Its quotes are lost, so any later word may belong to the wrapped command.
                    while (++at <= count)
                        if (word[at] ~ /^--dependency=([,?]?(after[a-z]*(:[0-9_+]+)+|singleton))+$/)
                            line = line " " word[at]
                }
                else if (word[at] ~ /^--./) line = line long_option(word[at])
                else if (word[at] ~ /^-[^-]/) line = line short_options(word[at])
                else if (!has_parts || line !~ /^srun/) break
                else while (at < count && word[at + 1] != ":") at++
            }
            return line
        }
        function fail(why) { print why >"/dev/stderr"; failed = 1; exit 1 }
        BEGIN { learn(kept, 1); learn(other, 0); gsub(/\./, "[.]", mark) }
        NR == 1 {
            width = split($0, column, mark) - 1
            if (width < 1 || tolower($0) !~ /(^|>)jobid</)
                fail("An option has changed the layout of " tool ".")
        }
        {
            record = record $0
            if (split(record, cell, mark) <= width) { record = record " "; next }
            record = row = ""
            for (n = 1; n <= width; n++) {
                if (column[n] == "JobName") job_name = cell[n]
                if (rows && column[n] == "SubmitLine") cell[n] = scrubbed(cell[n], cell[1] ~ /\+/)
                gsub(/[\r^]/, " ", cell[n])
                row = row (n > 1 ? "^|^" : "") cell[n]
            }
            print row; rows++
        }
        END {
            if (failed || !NR) exit 1
            if (record != "") fail("The output of " tool " ends within a job.")
            if (rows < 2 && tool == "sacct") fail("sacct lists no jobs; try an earlier --starttime.")
        }'
}
scrub_queue() { echo "# $(date +%s)" && awk 'NR > 1 || !/^CLUSTER: /' | scrub_jobs squeue; }
# Drops settings that may hold secrets, logins and queries in URLs, and free texts.
scrub() {
    awk '
        tolower($1) ~ /^(auth|jobcomp|accountingstorageparam)/ && $2 == "=" { next }
        tolower($1) ~ /pass|secret|token|credential|key$/ && $2 == "=" { next }
        in_text && NF && !/^   [A-Za-z_]+=|^(Node|Partition|Reservation)Name=/ { next }
        { in_text = sub(/ +(Comment|Extra|Reason)=.*/, "") }
        in_text && !NF { next }
        /:\/\// { gsub(/:\/\/[^ \/]*@/, "://"); gsub(/\?[A-Za-z][-A-Za-z0-9_]*=[^ ,]*/, "") }
        $1 ~ /Param(s|eters)?$/ && $2 == "=" {
            while (match(tolower($0), /[a-z0-9_]*(pass|secret|token|key)[a-z0-9_]*=[^,]*,?/))
                $0 = substr($0, 1, RSTART - 1) substr($0, RSTART + RLENGTH)
            sub(/,$/, "")
        }
        { print }'
}
# save NAME FILTER COMMAND...
save() {
    local file=$folder/$1.txt.gz
    "${@:3}" | "$2" | gzip >"$file" || { rm -f -- "$file"; return 1; }
}
lacks() { echo "Warning: the export lacks $*" >&2; }
setting() {
    gzip -dc "$folder/scontrol-config.txt.gz" | awk -v name="$1" '$1 == name { print $3 }'
}
# among COLUMNS WORDS HAS: with commas, those columns that the words have (1) or have not (0).
among() {
    awk -v columns="${1//$'\n'/}" -v has="$3" '
        { for (n = 1; n <= NF; n++) seen[tolower($n)] }
        END {
            count = split(columns, column, "[ ,]+")
            for (n = 1; n <= count; n++)
                if ((tolower(column[n]) in seen) == has) printf "%s%s", done++ ? "," : "", column[n]
        }' <<<"$2"
}
# listing COLUMNS WHAT CONDITION...: sacctmgr names the columns that its version lacks one by one.
listing() {
    local columns fewer errors unknown="Unknown field '([A-Za-z]+)'"
    columns=$(among "$1" "" 0)
    until { errors=$(sacctmgr --parsable2 show "${@:2}" "format=$columns" 2>&1 >&3); } 3>&1; do
        fewer=$columns
        [[ ! $errors =~ $unknown ]] || fewer=$(among "$columns" "${BASH_REMATCH[1]}" 0)
        [[ $fewer != "$columns" ]] || { echo "$errors" >&2 && return 1; }
        columns=$fewer
    done
}
date_of() { if [[ $1 == *[!0-9]* ]]; then echo "$1"; else printf '%(%FT%T)T' "$1"; fi; }

save scontrol-nodes scrub scontrol --all show nodes
save scontrol-partitions scrub scontrol --all show partitions || lacks "the partitions"
save scontrol-reservations scrub scontrol show reservations || lacks "the present reservations"
cluster=${SLURM_CLUSTERS:-}
if save scontrol-config scrub scontrol show config; then
    cluster=$(setting ClusterName)
    [[ $(setting PrivateData) != *jobs* || $EUID == 0 ]] ||
        lacks "other users' jobs, unless you are an operator of Slurm: PrivateData hides them"
else
    lacks "the configuration"
fi

# Before sacct, so that a job that ends meanwhile is in both and not in neither.
layout=$(among "$queue_columns" "" 0)
save squeue scrub_queue squeue --all --Format="${layout//,/:$mark,}:$mark" ||
    lacks "the queue, which a forecast is better with"
save sshare cat sshare --all --long --parsable2 || lacks "the users' present usage"

known=$(sacct --helpformat)
[[ $known == *SubmitLine* ]] || lacks "dependencies and other options: sacct has them from 21.08 on"
# Of two start times, sacct takes the later option.
save sacct scrub_jobs sacct --allusers --allocations --duplicates ${cluster:+"--clusters=$cluster"} \
    --starttime="$(date_of $(($(date +%s) - 30 * 86400)))" \
    --format="$(among "$job_columns" "$known" 1)" "$@" --noconvert --parsable --delimiter="$mark"

save sacctmgr-qos cat listing "$qos_columns" qos || lacks "the QOS and their limits"
if [[ $cluster ]]; then
    save sacctmgr-assoc cat listing "$assoc_columns" assoc "cluster=$cluster" ||
        lacks "the accounts, with their shares and limits"
    first=$(gzip -dc "$folder/sacct.txt.gz" | awk -F '\\^[|]\\^' '
        NR == 1 { for (n = 1; n <= NF; n++) if ($n == "Submit") submit = n }
        $submit ~ /^[0-9]/ && (first == "" || $submit < first) { first = $submit }
        END { print first }')
    save sacctmgr-reservations cat listing "$reservation_columns" reservation "cluster=$cluster" \
        "start=$(date_of "$first")" || lacks "past reservations"
else
    lacks "the accounts and past reservations; name the cluster in SLURM_CLUSTERS"
fi
trap - EXIT
echo "Now: lapis-sim run $folder"
