#!/bin/sh
# The C++ compiler, once the SDK is enabled. There is no Poplar to build against, so a custom operation's
# library is built empty: the program loads it, and the simulator runs the operation's Python equivalent.
# Anything else goes to the real compiler.
name=${0##*/}
real=$(IFS=:; for folder in $PATH; do
    [ -x "$folder/$name" ] && [ ! -e "$folder/../enable.sh" ] && echo "$folder/$name" && break
done)
[ -n "$real" ] || { echo "$name: not found. Install a C++ compiler." >&2; exit 127; }

libraries='pop(art|lar|ops|nn|lin|rand|util)'
needs_sdk='' kind='' output=a.out previous=''
for word; do
    case $previous:$word in
        -o:*) output=$word ;;
        *:-shared | *:-c) kind=$word ;;
        *:-l*) echo "$word" | grep -Eqx -- "-l$libraries" && needs_sdk=yes ;;
        *.cpp | *.cc | *.cxx)
            grep -Eqs "^ *# *include *[<\"]$libraries/" -- "$word" && needs_sdk=yes
            source=${word##*/} ;;
    esac
    previous=$word
done
[ -n "$needs_sdk" ] || exec "$real" "$@"

if [ -z "$kind" ]; then
    echo "$name: programs for Poplar's and PopART's C++ APIs are not simulated. Use PopTorch." >&2
    exit 1
fi
[ "$kind:$output" != -c:a.out ] || output=${source%.*}.o
echo "ipusim: $output is built empty. Its custom operations run as their Python equivalents." >&2
exec "$real" "$kind" -fPIC -x c++ /dev/null -o "$output"
