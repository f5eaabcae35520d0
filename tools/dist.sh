#!/usr/bin/env bash
# dist.sh BUILD WHEEL TOOLS OUT: packs the static programs of the folder BUILD and the Python
# client's WHEEL into OUT: as a tarball, a wheel and a conda channel. TOOLS is a conda environment
# with py-spy, etcd and rattler-build. `./dev dist` calls it.
set -euo pipefail
umask 022

root=$(dirname "$(readlink -f "$0")")/..
build=$1 client_wheel=$2 tools=$3 out=$4
python=/usr/bin/python3
version=$(sed -En 's/^project\(tether VERSION ([0-9.]+).*/\1/p' "$root/CMakeLists.txt")
machine=$(uname -m)
work=$(mktemp -d -t tether-dist.XXXXXX)
trap 'rm -rf "$work"' EXIT
tree=$work/tether-$version
notices=$tree/share/doc/tether/notices

# No program may load the host's libraries, as glibc's own look-ups of users would.
check_static() {
  if readelf -d "$build"/bin/* | grep NEEDED >&2; then
    echo "dist: a program in $build loads a shared library" >&2
    exit 1
  fi
  if nm -A "$build"/bin/* | grep -E '__nss_(passwd|group|shadow)_lookup' >&2; then
    echo "dist: a program looks up users in a way that deploy/static/accounts.cc lacks" >&2
    exit 1
  fi
}

# The C++ library and the systemd units stay out: they fit only the system that built them.
add_programs() {
  cmake --install "$build" --prefix "$work/all" --strip >/dev/null
  mkdir -p "$tree"
  mv "$work/all/bin" "$work/all/share" "$tree"
  cp "$client_wheel" "$tree/share/tether"
  mkdir -p "$notices"
  cp -r "$root/README.md" "$root/docs" "$tree/share/doc/tether"
}

# The notice of each Debian package from which a header was compiled or an archive was linked.
add_debian_notices() {
  local package
  { ninja -C "$build" -t deps && cat "$build"/*.inputs; } | grep -oE '(^| )/(usr|lib)/[^ :]+' |
    sort -u | xargs realpath | sort -u | xargs dpkg-query -S | sed 's/[:,].*//' | sort -u |
    while read -r package; do
      cp "/usr/share/doc/$package/copyright" "$notices/$package.txt"
      dpkg-query -W -f '${Package}: Debian source package ${source:Package} ${source:Version}\n' \
        "$package"
    done
  cp -rL /usr/share/common-licenses "$notices"
}

# py-spy, with the libraries that it loads from ../lib. Prints their packages, as above.
add_py_spy() {
  local file libraries
  mapfile -t libraries < <(ldd "$tools/bin/py-spy" | awk -v t="$tools/" 'index($3, t) == 1 {print $3}')
  install -D -t "$tree/libexec/tether/bin" "$tools/bin/py-spy"
  install -D -t "$tree/libexec/tether/lib" "${libraries[@]}"
  for file in bin/py-spy "${libraries[@]/#*\//lib/}"; do
    grep -lF "\"$file\"" "$tools"/conda-meta/*.json
  done | sort -u | xargs -d '\n' "$python" "$root/tools/conda_notices.py" "$notices"
}

# For the nodes of a job that have none of their own. It is static.
add_etcd() {
  install -D -s -t "$tree/libexec/tether/bin" "$tools/bin/etcd"
  "$python" "$root/tools/conda_notices.py" "$notices" "$tools"/conda-meta/etcd-[0-9]*.json
}

add_notices_and_tools() {
  cat <<END
tether's programs hold code of the packages below, and libexec/ holds copies of the conda-forge
ones. Each has its notice here. Those notices refer to the texts in common-licenses/.

glibc and elfutils are under the LGPL. To link the programs with other versions of them, install
those and run \`./dev dist\` in tether's source.

END
  add_debian_notices
  add_py_spy
  add_etcd
}

make_tarball() {
  tar -C "$work" --owner=0 --group=0 --numeric-owner --sort=name \
    -czf "$out/tether-$version-linux-$machine.tar.gz" "tether-$version"
}

# pip puts "scripts" into the environment's bin/, and "data" beside that.
make_wheel() {
  local unpacked=$work/wheel/tether-$version
  local data=$unpacked/tether-$version.data
  "$python" -m wheel unpack --dest "$work/wheel" "$client_wheel"
  mkdir -p "$data/data"
  cp -r "$tree/bin" "$data/scripts"
  cp -r "$tree/libexec" "$tree/share" "$data/data"
  rm "$data"/data/share/tether/*.whl
  sed -i "s/^Tag: .*/Tag: py3-none-manylinux2014_$machine/" "$unpacked"/*.dist-info/WHEEL
  "$python" -m wheel pack --dest-dir "$out" "$unpacked"
}

make_conda_channel() {
  TETHER_DIST_VERSION=$version TETHER_DIST_TREE=$tree PATH=$tools/bin:$PATH \
    rattler-build build --quiet --recipe "$root/deploy/conda/recipe.yaml" --channel conda-forge \
    --output-dir "$work/conda" --package-format conda:9 --no-include-recipe --test skip
  mkdir -p "$out/conda"
  cp -r --no-preserve=mode "$work"/conda/{linux-*,noarch} "$out/conda"
}

check_static
add_programs
add_notices_and_tools >"$notices/README"
mkdir -p "$out"
make_tarball
make_wheel >/dev/null
make_conda_channel >&2
ls "$out"/tether-"$version"-* "$out"/conda/*/*tether-"$version"-*
