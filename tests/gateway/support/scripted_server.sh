#!/bin/sh
# A stdio server for tests. It notes each line in PID.heard, and prints what is added to PID.says.
# With `stubborn`, it and its child ignore SIGTERM and the end of their input.
[ "${1:-}" = stubborn ] && trap '' TERM
: >"$$.says"
tail -n +1 -f "$$.says" &
sleep 600 &
echo "$!" >"$$.child"
: >"$$.heard"
echo "$$" >>started
echo "Listening on stdio"
while IFS= read -r line; do
    printf '%s\n' "$line" >>"$$.heard"
    id=${line#*\"id\":}
    id=${id# }
    case $line in
    *'"crash"'*) exit 3 ;;
    *'"wait"'*) ;;
    *'"method"'*)
        case $line in
        *'"id"'*) printf '{"jsonrpc":"2.0","id":%s,"result":{"pid":%s}}\n' "${id%%[!0-9]*}" "$$" ;;
        esac
        ;;
    esac
done
[ "${1:-}" = stubborn ] && exec sleep 600
