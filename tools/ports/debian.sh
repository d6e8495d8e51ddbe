# shellcheck shell=bash
# Other Debian releases and processors, under build/ports, from the mirror that this system uses.

ports=$PWD/build/ports

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -1 | grep . ||
        die "apt knows no Debian mirror; run 'apt-get update' on a Debian system"
}

# apt_for SUITE ARCHITECTURE TOOL ARGUMENT...: runs apt-get or apt-cache on lists of its own, as if
# nothing were installed.
apt_for() {
    local state=$ports/apt/$1-$2
    local options=(-qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o Debug::NoLocking=true
        -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status"
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/nonexistent
        -o "Dir::Cache=$state" -o Acquire::Languages=none -o APT::Sandbox::User=root)
    if [[ ! -f $state/updated ]]; then
        mkdir -p "$state"/{lists,archives}/partial
        : >"$state/status"
        echo "deb [signed-by=$(debian_keyring)] $(debian_mirror) $1 main" >"$state/sources.list"
        quietly apt-get "${options[@]}" update --error-on=any || return
        touch "$state/updated"
    fi
    "$3" "${options[@]}" "${@:4}"
}

debian_keyring() {
    echo /usr/share/keyrings/debian-archive-keyring.gpg
}

# unpack_packages SUITE ARCHITECTURE DIRECTORY PACKAGE...: with all that they depend on.
unpack_packages() {
    [[ ! -f $3/complete ]] || return 0
    say "Fetching ${*:4} of $1 for $2"
    local archives=$3/archives package
    mkdir -p "$archives/partial"
    quietly apt_for "$1" "$2" apt-get install -y -d --no-install-recommends \
        -o "Dir::Cache::Archives=$archives" "${@:4}"
    for package in "$archives"/*.deb; do dpkg -x "$package" "$3"; done
    rm -r "${archives:?}"
    touch "$3/complete"
}

# kernel_image SUITE ARCHITECTURE FLAVOUR: prints the path of that release's present kernel.
kernel_image() {
    local image=$ports/kernels/$1-$3 package
    if [[ ! -f $image ]]; then
        package=$(apt_for "$1" "$2" apt-cache depends --recurse --important "linux-image-$3" |
            grep -E "^linux-(image|binary)-[0-9].*-$3\$" | sort | head -1) ||
            die "the mirror has no linux-image-$3 in $1"
        say "Fetching $package"
        mkdir -p "$image.part"
        (cd "$image.part" && quietly apt_for "$1" "$2" apt-get download "$package") || return
        dpkg --fsys-tarfile "$image.part"/*.deb | tar -xO --wildcards '*/vmlinuz*' >"$image.part/image"
        mv "$image.part/image" "$image"
        rm -r "${image:?}.part"
    fi
    echo "$image"
}

# in_tree SUITE COMMAND...: runs it at the top of the checkout, as seen from inside that tree. The
# mounts end with the command.
in_tree() {
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount bash -ec '
        mkdir -p "$0$PWD"
        mount --bind "$PWD" "$0$PWD"
        for shared in proc sys dev; do mount --rbind "/$shared" "$0/$shared"; done
        exec chroot "$0" env -C "$PWD" LC_ALL=C.UTF-8 PATH=/usr/sbin:/usr/bin "$@"' "$ports/$1" "${@:2}"
}

# make_tree SUITE PACKAGE...: a system of that release in build/ports/SUITE.
make_tree() {
    local tree=$ports/$1
    ((EUID == 0)) || die "only root can make and enter a tree of $1"
    if [[ ! -f $tree/complete ]]; then
        need debootstrap debian-archive-keyring
        say "Making a tree of $1"
        rm -rf "${tree:?}"
        quietly debootstrap --variant=minbase "$1" "$tree" "$(debian_mirror)"
        echo force-unsafe-io >"$tree/etc/dpkg/dpkg.cfg.d/unsafe-io"
        echo '127.0.0.1 localhost' >"$tree/etc/hosts"
        touch "$tree/complete"
    fi
    in_tree "$1" bash -c 'source tools/common.sh && need "$@"' - "${@:2}"
}
