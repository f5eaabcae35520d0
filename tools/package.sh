#!/usr/bin/env bash
# package.sh FOLDER: builds the Debian packages into FOLDER, and checks them. `./dev package` calls it.
set -euo pipefail

root=$(dirname "$(readlink -f "$0")")/..
mkdir -p "$1"
out=$(readlink -f "$1")
work=$(mktemp -d -t tether-package.XXXXXX)
trap 'rm -rf "$work"' EXIT

mkdir "$work/tether"
cd "$work/tether"
tar -C "$root" --exclude=__pycache__ -c CMakeLists.txt README.md client cmake common config daemon \
  deploy docs proto pyproject.toml server setup.py | tar -x
mv deploy/debian .
version=$(sed -En 's/^project\(tether VERSION ([0-9.]+).*/\1/p' CMakeLists.txt)
cat >debian/changelog <<END
tether ($version) unstable; urgency=medium

  * Version $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R)
END

# Debug information would double the time of the build.
PATH=/usr/sbin:/usr/bin:/sbin:/bin DEB_BUILD_OPTIONS="noautodbgsym parallel=$(nproc)" \
  DEB_CXXFLAGS_STRIP=-g dpkg-buildpackage --build=binary --no-sign >&2
cp "$work"/*.deb "$out"
lintian --allow-root --fail-on error,warning "$work"/*.deb >&2
ls "$out"/*_"$version"_*.deb
