#!/usr/bin/env bash
# [PATH...] -- Check format and style: clang-format, clang-tidy, includes, flake8, mypy, shellcheck
source tools/common.sh

for path in "$@"; do
    [[ -e $path ]] || die "lint: there is no '$path' in $PWD"
done
need "${LINT_PACKAGES[@]}"
listing=$(git ls-files --cached --others --exclude-standard -- "$@")
mapfile -t files <<<"$listing"
failed=()

# check NAME PATTERN COMMAND...: runs the command on the files whose names match.
check() {
    local file matching=()
    for file in "${files[@]}"; do
        if [[ -f $file && $file =~ $2 ]]; then matching+=("$file"); fi
    done
    ((${#matching[@]})) || return 0
    say "$1: ${#matching[@]} files"
    "${@:3}" "${matching[@]}" || failed+=("$1")
}

# Configured for clang, so that the compile commands hold no flag that only gcc knows.
tidy() {
    CC=clang CXX=clang++ configure lint -Dtests=true -Dlibrary_tests=true -Dexamples=true \
        -Dbench=true &&
        quietly ninja -C build/lint build.ninja &&
        python3 tools/tidy.py build/lint "$@"
}

# A folder at a time, as scripts in different folders may have the same name.
types() {
    local folder status=0
    while read -r folder; do
        mypy --strict --no-error-summary "$folder"/*.py || status=1
    done < <(dirname "$@" | sort -u)
    return "$status"
}

check clang-format '\.(c|h|cc|cpp|hpp)$' clang-format --dry-run --Werror
check includes '^lib/.*\.[ch]$' python3 tools/includes.py
check flake8 '\.py$' flake8
check mypy '\.py$' types
check shellcheck '\.sh$|^dev$|^\.ci/run$' shellcheck --external-sources
check clang-tidy '\.(c|cc|cpp)$' tidy

if ((${#failed[@]})); then
    say "Failed: ${failed[*]}"
    exit 1
fi
say "Clean"
