# shellcheck shell=bash
# Sourced by the scripts in this folder: sets $here and $cache, and installs pinned tools.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lakegate/conformance
export PYTHONDONTWRITEBYTECODE=1
mkdir -p "$cache"

# install_python NAME FILE...: brings $cache/NAME up to the first file, which may include the others.
install_python() (
    local venv=$cache/$1 digest
    digest=$(cat "${@:2}" | sha256sum)
    exec 9>"$venv.lock"
    flock 9
    [[ ! -f $venv/.pin || $(<"$venv/.pin") != "$digest" ]] || return 0
    echo "installing $venv" >&2
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install -q --disable-pip-version-check --no-compile -r "$2" >&2
    echo "$digest" >"$venv/.pin"
)

install_test_environment() {
    install_python venv "$here"/{,lab/conf/,pgdiff/}requirements.txt
}

# install_program NAME: puts the version that conda-packages.txt pins in $cache/NAME/bin.
install_program() (
    local prefix=$cache/$1 pin
    pin=$(grep "^$1=" "$here/conda-packages.txt")
    exec 9>"$prefix.lock"
    flock 9
    [[ ! -f $prefix/.pin || $(<"$prefix/.pin") != "$pin" ]] || return 0
    echo "installing $pin" >&2
    rm -rf "$prefix"
    micromamba create -y -q --no-deps -p "$prefix" --override-channels -c conda-forge "$pin" >&2
    echo "$pin" >"$prefix/.pin"
)

# install_debian PACKAGE...: installs those that are missing.
install_debian() {
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "installing ${missing[*]}" >&2
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
    # Debian starts a PgBouncer with its package, and the tests start their own.
    if [[ " ${missing[*]} " == *" pgbouncer "* ]]; then
        "${sudo[@]}" service pgbouncer stop >/dev/null 2>&1 || true
        "${sudo[@]}" update-rc.d pgbouncer disable >/dev/null 2>&1 || true
    fi
}
