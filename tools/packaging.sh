# shellcheck shell=bash
# What ./dev deb and ./dev packages share. They work in $work, outside the checkout.
source tools/common.sh

# shellcheck disable=SC2034 # read by the commands
DEB_PACKAGES=("${BUILD_PACKAGES[@]}" git xz-utils build-essential debhelper valgrind)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
maintainer=$(git log -1 --format='%an <%ae>')

# Commits the working tree to a repository at $work/cogo, so that what has not been committed here
# is packaged too, and sets $tarball to what `meson dist` makes of it.
make_tarball() {
    local file
    mkdir "$work/cogo"
    git ls-files -z --cached --others --exclude-standard | while IFS= read -rd '' file; do
        if [[ -e $file ]]; then printf '%s\0' "$file"; fi
    done | xargs -0 cp -P --parents -t "$work/cogo"
    git -C "$work/cogo" init -q
    git -C "$work/cogo" add -A
    git -C "$work/cogo" -c user.name=dev -c user.email= -c commit.gpgsign=false commit -qm Snapshot
    quietly meson setup "$work/dist" "$work/cogo"
    quietly meson dist -C "$work/dist" --no-tests
    tarball=$(echo "$work"/dist/meson-dist/cogo-*.tar.xz)
}

# unpack DIRECTORY
unpack() {
    mkdir -p "$1"
    tar -xf "$tarball" -C "$1" --strip-components=1
}

# Leaves the Debian packages in $work/deb. The version is Meson's.
make_debs() {
    local tree=$work/deb/cogo version=${tarball##*/cogo-}
    unpack "$tree"
    cp -r "$tree/packaging/debian" "$tree"
    local control
    control=$(<"$tree/debian/control.in")
    printf '%s\n' "${control/\$MAINTAINER/"$maintainer"}" >"$tree/debian/control"
    printf 'cogo (%s) unstable; urgency=medium\n\n  * Built from %s.\n\n -- %s  %s\n' \
        "${version%.tar.xz}" "$(git describe --always --dirty)" "$maintainer" \
        "$(git log -1 --format=%cD)" >"$tree/debian/changelog"
    (cd "$tree" && quietly dpkg-buildpackage --build=binary --no-sign)
}
